-- Customer segments that pg_cron retrains every night while a dashboard reads them.
--
-- Run it with psql -f, as a superuser, in pg_cron's database.  The orders are made up.  It creates
-- the schema "shop" and two roles; the last comment says how to remove them.
\set ON_ERROR_STOP on

CREATE EXTENSION IF NOT EXISTS kmeans;
CREATE EXTENSION IF NOT EXISTS pg_cron;
CREATE ROLE shop_analyst LOGIN;
CREATE ROLE shop_dashboard;
CREATE SCHEMA shop AUTHORIZATION shop_analyst;
GRANT USAGE ON SCHEMA cron TO shop_analyst;

\echo The analyst trains a model, names its clusters and schedules the retraining.
SET ROLE shop_analyst;

CREATE TABLE shop.orders AS
SELECT customer, (ARRAY[20, 60, 400])[1 + customer % 3] + customer % 13 + n AS amount
FROM generate_series(1, 600) customer, generate_series(1, (ARRAY[2, 20, 4])[1 + customer % 3]) n;

CREATE VIEW shop.habits AS
SELECT customer, count(*) AS orders, avg(amount) AS basket FROM shop.orders GROUP BY customer;

SELECT version, k, n_rows FROM kmeans.train('shop.segments', 'shop.habits', 3, '{orders,basket}');

SELECT name
FROM (VALUES ('occasional', 2, 25), ('regulars', 20, 75), ('big baskets', 4, 400)) v(name, orders, basket),
     kmeans.set_name('shop.segments', kmeans.predict('shop.segments', orders, basket), name);

CREATE VIEW shop.segment_sizes AS
SELECT kmeans.predict_name('shop.segments', h) AS segment, count(*) AS customers
FROM shop.habits h GROUP BY 1 ORDER BY 1;

GRANT USAGE ON SCHEMA shop TO shop_dashboard;
GRANT SELECT ON shop.segment_sizes, shop.segments TO shop_dashboard;

\set nightly 'SELECT version, is_current FROM kmeans.train(''shop.segments'', ''shop.habits'', 3, ''{orders,basket}'', ''{"min_rows": 500, "promote": "if_better", "keep_versions": 30}'')'
SELECT cron.schedule('retrain segments', '0 3 * * *', :'nightly');

\echo New customers arrive, and the nightly statement runs.  Ids and names stay.
INSERT INTO shop.orders SELECT customer, 480 FROM generate_series(601, 900) customer, generate_series(1, 5);
:nightly;
SELECT * FROM kmeans.compare(kmeans.load('shop.segments', 1), 'shop.segments');

\echo The dashboard has only SELECT.
SET ROLE shop_dashboard;
TABLE shop.segment_sizes;

\echo The analyst rolls back.
SET ROLE shop_analyst;
SELECT kmeans.promote('shop.segments', 1);
SELECT name, version, n_versions, trained_by FROM kmeans.models;
RESET ROLE;

-- To remove it all:
--   DELETE FROM cron.job WHERE username = 'shop_analyst';
--   DROP OWNED BY shop_analyst, shop_dashboard;
--   DROP ROLE shop_analyst, shop_dashboard;
