-- What the functions of a model and a point return.
SELECT no_plan();
SET client_min_messages = warning;

CREATE FUNCTION near(actual float8, expected float8, description text) RETURNS text AS $$
	SELECT ok(abs(actual - expected) <= 1e-9 * abs(expected), description)
		|| CASE WHEN abs(actual - expected) <= 1e-9 * abs(expected) THEN '' ELSE E'\n' || diag(actual) END
$$ LANGUAGE sql;

SELECT FROM kmeans.save('corners', kmeans.from_centers('{{0,0},{6,8},{0,20}}', features => '{x,y}'));
SELECT FROM kmeans.set_name('corners', 2, 'middle');

SELECT is(kmeans.predict('corners', 5, 8), 2, 'predict');
SELECT is(kmeans.predict('corners', 3, 4), 1, 'a tie goes to the first centre');
SELECT is(kmeans.predict_name('corners', 5, 8), 'middle', 'a name');
SELECT is(kmeans.predict_name('corners', 0, 19), '3', 'an id in place of a name');
SELECT is(kmeans.distance('corners', -3, -4), 5::float8, 'distance');
SELECT is(kmeans.anomaly_score('corners', -3, -4), NULL, 'no anomaly score without training rows');
SELECT results_eq($$SELECT * FROM kmeans.score('corners', 4.5, 6)$$,
	$$VALUES (2, 'middle', 2.5::float8, NULL::float8, 5 / 7.5::float8)$$, 'score');
SELECT is((kmeans.score(kmeans.from_centers('{{1}}'), 3)).margin, NULL, 'no margin with one centre');
SELECT ok(kmeans.score('corners', NULL::int, 1) IS NULL, 'no score for a missing value');

SELECT results_eq($$SELECT * FROM kmeans.nearest('corners', ARRAY[6, 20], 2)$$,
	$$VALUES (1, 3, 6::float8, 1::float8), (2, 2, 12, 0)$$, 'nearest');
SELECT results_eq($$SELECT cluster_id FROM kmeans.nearest('corners', '{3,4}')$$,
	'VALUES (1), (2), (3)', 'all clusters by default, with ties as in predict');
SELECT is(count(*), 3::int8, 'n above k') FROM kmeans.nearest('corners', ROW(3, 4), 5000000000);
SELECT is_empty($$SELECT * FROM kmeans.nearest('corners', ROW(3, 4), 0)$$, 'n of 0');
SELECT is_empty($$SELECT * FROM kmeans.nearest('corners', ROW(3, NULL))$$, 'nothing is near NULL');

SELECT FROM kmeans.train('fuzzy', 'SELECT 2 + 5 * (i % 2) AS x FROM generate_series(1, 20) i', 3,
	options => '{"algorithm": "fuzzy"}');
SELECT results_eq($$SELECT membership FROM kmeans.nearest('fuzzy', 2)$$,
	'VALUES (1::float8), (0)', 'memberships on a centre');
SELECT results_eq($$SELECT membership FROM kmeans.nearest('fuzzy', 4.5)$$,
	'VALUES (0.5::float8), (0.5)', 'memberships halfway');
SELECT near(membership, 16 / 17::float8, 'a membership counts the clusters not listed')
FROM kmeans.nearest('fuzzy', 3, 1);
SELECT near(membership, 0.8, 'a membership at fuzziness 3')
FROM kmeans.nearest(kmeans.fit('SELECT 2 + 5 * (i % 2) AS x FROM generate_series(1, 20) i', 2,
	options => '{"algorithm": "fuzzy", "fuzziness": 3}'), 3, 1);

-- Rows 1 from 0, rows 2 from 100, and three strays at 1000.
SELECT FROM kmeans.train('strays', $$
	SELECT unnest(ARRAY[-1, 1, -1, 1, 98, 102]) AS x FROM generate_series(1, 200)
	UNION ALL VALUES (999), (1000), (1001)$$, 3);
SELECT near(kmeans.anomaly_score('strays', 0.5), 0.5, 'an ordinary point');
SELECT near(kmeans.anomaly_score('strays', 106), 3, 'each cluster has its own reach');
SELECT is(kmeans.predict('strays', 1000), 3, 'strays have a cluster');
SELECT near(kmeans.anomaly_score('strays', 1000), 450, 'but score against the nearest normal one');
SELECT results_eq(
	$$SELECT kmeans.anomaly_score(kmeans.fit('SELECT 4 AS x', 1), x) FROM unnest('{4,5}'::int[]) x$$,
	$$VALUES (0::float8), ('Infinity')$$, 'a cluster without spread');

SELECT results_eq($$SELECT * FROM kmeans.explain('corners', 7, 5)$$,
	$$VALUES ('x', NULL, 7::float8, 6::float8, 0.1::float8), ('y', NULL, 5, 8, 0.9)$$, 'explain');
SELECT is(sum(share), 0::float8, 'no shares on a centre') FROM kmeans.explain('corners', 6, 8);
SELECT is_empty($$SELECT * FROM kmeans.explain('corners', 6, NULL::int)$$, 'nothing explains NULL');
SELECT results_eq($$
	SELECT share FROM kmeans.explain(kmeans.fit('SELECT 6 AS x, 8 AS y', 1,
		options => '{"metric": "manhattan", "scale": "none"}'), 7, 5)$$,
	'VALUES (0.25::float8), (0.75)', 'shares of a Manhattan distance');
SELECT results_eq($$
	SELECT round(share::numeric, 9) FROM kmeans.explain(
		kmeans.fit('SELECT * FROM (VALUES (-1, -100), (1, 100)) t (a, b)', 1), 1, 200)$$,
	'VALUES (0.2), (0.8)', 'shares after scaling');
SELECT results_eq($$
	SELECT * FROM kmeans.explain(kmeans.fit(
		'SELECT ARRAY[0, 0] AS v, unnest(''{a,b}''::text[]) AS c', 1, options => '{"scale": "none"}'),
		ARRAY[0.5, 0.5], 'b')$$,
	$$VALUES ('v[1]', NULL, 0.5::float8, 0::float8, 0.25::float8), ('v[2]', NULL, 0.5, 0, 0.25),
		('c', 'b', 1, 0.5, 0.5)$$, 'a vector and a category');
SELECT results_eq($$
	SELECT round(share::numeric, 3) FROM kmeans.explain(kmeans.fit('SELECT 179.99 AS lon, 60 AS lat', 1,
		options => '{"metric": "haversine"}'), -179.99, 60.01)$$,
	'VALUES (0.5), (0.5)', 'at 60 degrees north a degree east is half a degree north');

SELECT near(kmeans.distance(kmeans.fit('SELECT ARRAY[5, 0] AS v', 1, options => '{"metric": "cosine"}'), 3, 4),
	0.4, 'a cosine distance');
SELECT is(kmeans.predict(kmeans.fit('SELECT ARRAY[5, 0] AS v', 1, options => '{"metric": "cosine"}'), 0, 0),
	NULL, 'a zero vector has no cluster under cosine');

-- Three rows each makes the centres 1 and 9, and gives 4 to the farther one.
SELECT FROM kmeans.train('even', $$SELECT unnest('{0,1,2,3,4,20}'::int[]) AS x$$, 2,
	options => '{"min_size": 3}');
SELECT results_eq($$SELECT round(distance::numeric, 9) FROM kmeans.nearest('even', 4)$$,
	'VALUES (5.0), (3.0)', 'prices count in the ranks, but not in the distances');
SELECT near((kmeans.score('even', 4)).margin, -0.4, 'so a margin may be negative');

SELECT results_eq($$
	SELECT round(share::numeric, 9) FROM kmeans.explain(kmeans.fit(
		'SELECT i AS a, i AS b FROM generate_series(-2, 2) i', 1, options => '{"pca": 1}'), 1, 3)$$,
	'VALUES (0.1), (0.9)', 'under PCA, shares of the difference from the mean');

-- More models than a call keeps decoders for, in turn, each with categories of its own.
CREATE TABLE per_group AS
SELECT g, kmeans.fit_agg(t, 1, '{"scale": "none"}') AS model
FROM generate_series(1, 1500) g, LATERAL (SELECT g AS x, 'c' || g AS c) t GROUP BY g;
SELECT is(count(*) FILTER (WHERE kmeans.distance(model, g + i, 'c' || g) = i), 4500::int8,
	'the model may change from row to row')
FROM (SELECT * FROM per_group, generate_series(1, 3) i ORDER BY i, g OFFSET 0) t;

CREATE FUNCTION plan_of(query text) RETURNS text AS $$
DECLARE
	plan json;
BEGIN
	EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
	RETURN plan;
END
$$ LANGUAGE plpgsql;

CREATE TABLE grid AS SELECT i % 10 AS x, i / 10 % 30 AS y FROM generate_series(0, 29999) i;
ANALYZE grid;
SELECT FROM kmeans.save('pg_temp.private', kmeans.load('corners'));
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;

SELECT alike(plan_of(format('SELECT sum(kmeans.predict(%s, x, y)) FROM grid', model)), '%"Partial"%',
	'workers predict with ' || model)
FROM unnest(ARRAY[$$'corners'$$, $$'corners'::regclass$$, $$'corners'::text$$,
	$$(SELECT model FROM corners WHERE is_current)$$]) model;
SELECT unalike(plan_of($$SELECT sum(kmeans.predict('private', x, y)) FROM grid$$), '%"Partial"%',
	'but not with a temporary model table');
SELECT is((SELECT sum(kmeans.predict('corners', x, y)) FROM grid),
	(SELECT sum(kmeans.predict('private', x, y)) FROM grid), 'both ways agree');
SELECT unalike(plan_of($$SELECT kmeans.predict('corners', ARRAY[x, y]) FROM grid$$), '%ARRAY%',
	'an array is not built just to be taken apart');

-- The planner passes a whole row's columns in its place, wherever that means the same.
CREATE TABLE places (id int PRIMARY KEY, gone int, y int, picture bytea, x int);
INSERT INTO places VALUES (1, 0, 0, '', 0), (2, 0, 8, '', 6), (3, 0, NULL, '', 6);
ALTER TABLE places DROP gone;
CREATE VIEW some_places AS SELECT x, id, y FROM places;
CREATE TABLE parts (x int, y int) PARTITION BY LIST (x);
CREATE TABLE part (y int, x int);
ALTER TABLE parts ATTACH PARTITION part DEFAULT;
INSERT INTO parts VALUES (0, 20);
SELECT FROM kmeans.train('filled', 'places', 1, '{x,y}', '{"missing": "impute", "scale": "none"}');

SELECT unalike(plan_of($$SELECT kmeans.predict('corners', p) FROM places p$$), '%p.*%',
	'a whole row is not built');
SELECT results_eq(format($$SELECT kmeans.predict('corners', p) FROM %s ORDER BY 1$$, source),
	'VALUES (1), (2), (NULL)', 'a row of ' || source)
FROM unnest(ARRAY['places p', 'some_places p', '(SELECT y, x FROM places) p', 'places p GROUP BY p',
	'places p GROUP BY 1', 'places p GROUP BY id', 'places p JOIN some_places USING (id)',
	'unnest(ARRAY(SELECT q FROM places q)) p', '(places JOIN (VALUES (1)) v ON true) p']) source;
SELECT is(kmeans.predict('corners', p), 3, 'a row of a partition with other columns') FROM parts p;
SELECT results_eq($$
	SELECT kmeans.distance('filled', p) FROM generate_series(3, 4) id LEFT JOIN places p USING (id)
	ORDER BY id$$, 'VALUES (2::float8), (NULL)', 'a NULL row is not a row of NULLs');

SELECT * FROM finish();
