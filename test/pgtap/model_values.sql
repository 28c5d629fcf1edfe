-- A model survives every round trip: seeded data of many magnitudes, under each kind of model.
SET client_min_messages = warning;
SELECT no_plan();
SELECT setseed(0.25) \g /dev/null

CREATE TABLE points AS
SELECT power, i, (random() + i % 3) * 10::float8 ^ power AS x, (random() - 0.5) * 10::float8 ^ power AS y,
	random() * 360 - 180 AS lon, random() * 160 - 80 AS lat, ARRAY[random(), 0, '-0'] AS v,
	CASE WHEN i % 7 > 0 THEN (ARRAY['a "b"', E'c\\d\n', 'größe 😀', ''])[i % 4 + 1] END AS "odd ""name"""
FROM unnest('{-120,-7,0,9,60}'::integer[]) power, generate_series(1, 60) i;

CREATE TABLE models AS
SELECT power, features, options,
	kmeans.fit('SELECT * FROM points WHERE power = ' || power, 3, features, options) AS model
FROM (SELECT DISTINCT power FROM points) powers, (VALUES
	('{x,y}'::text[], '{}'::jsonb),
	('{x,y,v}', '{"scale": "none", "algorithm": "lloyd"}'),
	('{x,"odd \"name\""}', '{"missing": "impute", "scale": "robust", "transform": {"x": "sqrt"}}'),
	('{x,y,lon}', '{"pca": 2, "algorithm": "minibatch"}'),
	('{x,y}', '{"metric": "cosine"}'),
	('{x,y}', '{"metric": "manhattan", "feature_weights": {"y": 0}}'),
	('{lon,lat}', '{"metric": "haversine"}'),
	('{x,y}', '{"algorithm": "medoids"}'),
	('{x,y}', '{"algorithm": "fuzzy"}'),
	('{x,y}', '{"algorithm": "kernel"}'),
	('{x,y}', '{"algorithm": "spectral"}'),
	('{x,y}', '{"max_size": 20}')) kinds(features, options);

CREATE FUNCTION changed(route text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	n bigint;
BEGIN
	EXECUTE format('SELECT count(*) FROM models WHERE kmeans.model_send(%s) <> kmeans.model_send(model)', route) INTO n;
	RETURN n;
END $$;

SELECT is(count(*), 60::bigint, 'every kind trains at every magnitude') FROM models;
SELECT is(changed('model::text::kmeans.model'), 0::bigint, 'text');
SELECT is(changed('model::jsonb::kmeans.model'), 0::bigint, 'jsonb');
SELECT is(changed('jsonb_pretty(jsonb_strip_nulls(model::jsonb))::kmeans.model'), 0::bigint, 'jsonb, laid out without nulls');
SET extra_float_digits = -10;
SELECT is(changed('model::text::kmeans.model'), 0::bigint, 'text, whatever extra_float_digits says');
RESET extra_float_digits;

CREATE FUNCTION through_a_table(model kmeans.model) RETURNS kmeans.model LANGUAGE sql AS $$
	SELECT kmeans.save('saved', model); SELECT kmeans.load('public.saved') $$;
SELECT is(changed('through_a_table(model)'), 0::bigint, 'a model table');

SELECT is(array_agg(n ORDER BY n), '{2,3}', 'equal models group together')
FROM (SELECT count(*) AS n FROM generate_series(1, 5) i GROUP BY kmeans.from_centers(ARRAY[i % 2])) _;

CREATE TABLE compressed (LIKE models);
ALTER TABLE compressed ALTER model SET STORAGE extended;
INSERT INTO compressed (model) VALUES (kmeans.from_centers(array_fill(7, '{2,5000}')));
SELECT is((pg_column_size(model) < 8000, (kmeans.center(model, 2))[5000]), (true, 7::float8), 'a compressed column')
FROM compressed;

SELECT * FROM finish();
