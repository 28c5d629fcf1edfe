\echo Use "CREATE EXTENSION kmeans" to load this file. \quit

GRANT USAGE ON SCHEMA kmeans TO PUBLIC;
