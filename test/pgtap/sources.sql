-- Which rows and columns a source gives.  With k = 1 the one centre is the mean of the rows read.
SELECT no_plan();
SET client_min_messages = warning;

CREATE FUNCTION mean(source text, features text[] DEFAULT NULL, weight text DEFAULT NULL)
RETURNS numeric[] LANGUAGE sql AS $$
    SELECT size::numeric || array(SELECT round(value::numeric, 6) FROM unnest(center) value)
    FROM kmeans.centers(kmeans.fit(source, 1, features, NULL, weight))
$$;

CREATE TABLE numbers AS
SELECT i::int2 AS a, i AS b, i::int8 AS c, i::real AS d, i::float8 AS e, i::numeric AS f
FROM generate_series(1, 1000) i;

SELECT is(mean('numbers', '{a,b,c,d,e}'), '{1000,500.5,500.5,500.5,500.5,500.5}', 'fixed-width numbers');
SELECT is(mean('numbers', '{f,a}'), '{1000,500.5,500.5}', 'numeric, and columns in another order');
SELECT is(mean('numbers', '{d}', 'a'), '{1000,667}', 'a weight column');
SELECT is(mean(' public . numbers ', '{D}'), '{1000,500.5}', 'a qualified name, and a feature in another case');
SELECT is(mean('SELECT d, 2 * e AS f FROM numbers WHERE b <= 10'), '{10,5.5,11}', 'a filter and an expression');
SELECT is(mean('SELECT 1 + 1, 2 + 2'), '{1,2,4}', 'columns without names');
SELECT is(mean('SELECT d, a AS w FROM numbers', weight => 'w'), '{1000,667}', 'the weight is no feature');
SELECT is(mean('TABLE numbers', '{e}'), '{1000,500.5}', 'features picked from a query');
SELECT is(mean('VALUES(1),(3)'), '{2,2}', 'a query without a space');
SELECT is(mean(E'-- first\nSELECT 4 AS x; -- last'), '{1,4}', 'comments and a semicolon');
SELECT is(mean('SELECT d FROM numbers ORDER BY e DESC LIMIT 3'), '{3,999}', 'a sort key is no feature');
SELECT is(mean('SELECT max(d) FROM numbers JOIN generate_series(1, 4) g ON b = g GROUP BY g % 2'),
          '{2,3.5}', 'a join and an aggregate');
SELECT is(mean('SELECT d FROM numbers WHERE b = 1 UNION ALL SELECT d * 10 FROM numbers WHERE b = 2'),
          '{2,10.5}', 'a union of scans');
SELECT is(mean('SELECT d FROM numbers WHERE b > (SELECT 998)'), '{2,999.5}', 'a subquery in the filter');

CREATE SCHEMA "Sales Data";
CREATE TABLE "Sales Data"."Q1.2024 (é)" ("Net ""Price""" real, "größe" real, "select" real);
INSERT INTO "Sales Data"."Q1.2024 (é)" VALUES (1, 10, 100), (3, 30, 300);
SELECT is(mean('"Sales Data"."Q1.2024 (é)"', ARRAY['net "price"', 'größe', 'select']),
          '{2,2,20,200}', 'untidy names');

-- Tuples whose columns are not where the table's description would put them.
CREATE TABLE aged (gone bool, note int8, p real, q real, r real, s real);
INSERT INTO aged VALUES (true, 1, 1, 2, 3, 4), (NULL, NULL, 3, 4, 5, 6);
ALTER TABLE aged DROP gone, ADD t real DEFAULT 7, ADD later text;
INSERT INTO aged VALUES (1, 5, 6, 7, 8, 10, NULL), (1, NULL, 0, 0, 0, 0, 'x'), (1, 0, 0, 0, 0, 'NaN', 'x');
SELECT is(mean('aged', '{p,q,r,s,t}'), '{3,3,4,5,6,8}', 'dropped, added and NULL columns');
CREATE TABLE named AS
SELECT i % 2 = 0 AS flag, nullif(repeat('x', i * i), 'xxxx') AS name, i::int2 AS x,
       (SELECT string_agg(md5(j::text), '') FROM generate_series(1, i * i % 500) j) AS body, i::float8 AS y
FROM generate_series(1, 99) i;
SELECT is(mean('named', '{x,y}'), '{99,50,50}', 'columns after short, long, compressed and toasted text');

BEGIN;
DELETE FROM numbers WHERE b > 4;
SAVEPOINT undone;
UPDATE numbers SET d = 1e6;
ROLLBACK TO undone;
UPDATE numbers SET d = 14 WHERE b = 4;
SELECT mean('numbers', '{d}') AS seen \gset
ROLLBACK;
SELECT is(:'seen'::numeric[], '{4,5}', 'the transaction''s own changes');
SELECT is(mean('numbers', '{d}'), '{1000,500.5}', 'changes that were rolled back');

CREATE TABLE parted (key int, x real) PARTITION BY RANGE (key);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE empty PARTITION OF parted FOR VALUES FROM (10) TO (20);
CREATE TABLE high (x real, key int);
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
INSERT INTO parted VALUES (1, 1), (2, 2), (21, 9);
SELECT is(mean('parted', '{x,key}'), '{3,4,8}', 'partitions, one with its columns in another order');
SELECT is(mean('SELECT x FROM parted WHERE key < 10'), '{2,1.5}', 'pruned partitions');

BEGIN;
SELECT pg_stat_get_xact_numscans('high'::regclass) AS scans \gset
SELECT is(mean('SELECT x FROM parted WHERE key < length(current_date::text)'), '{2,1.5}',
          'partitions pruned when the query starts');
SELECT is(pg_stat_get_xact_numscans('high'::regclass), :scans::int8, 'are not read');
COMMIT;
SELECT throws_ok($$SELECT mean('SELECT x FROM parted WHERE key < -length(current_date::text)')$$,
                 'P0002', NULL, 'every partition pruned');

CREATE VIEW doubled AS SELECT 2 * x AS y FROM parted;
CREATE MATERIALIZED VIEW kept AS TABLE doubled;
CREATE TEMP TABLE scratch AS TABLE doubled;
SELECT is(mean(source, '{y}'), '{3,8}', source) FROM unnest('{doubled,kept,scratch}'::text[]) source;

CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE counted (x int) SERVER files OPTIONS (program 'seq 5');
SELECT is(mean('counted', '{x}'), '{5,3}', 'a foreign table');

-- Writes.
CREATE TABLE log (x int);
CREATE FUNCTION logged(x int) RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (x) RETURNING x';
CREATE VIEW logging AS SELECT logged(b) AS x FROM numbers;
SELECT throws_ok($$SELECT mean('SELECT logged(b) FROM numbers')$$, '25006', NULL, 'a function that writes');
SELECT throws_ok($$SELECT mean('logging', '{x}')$$, '25006', NULL, 'a view that writes');
SELECT throws_ok($$SELECT kmeans.sample(NULL::logging, 1)$$, '25006', NULL, 'a sample of a view that writes');
SELECT lives_ok($$DO 'BEGIN
    BEGIN PERFORM mean(''SELECT 1 / (b - 5) FROM numbers''); EXCEPTION WHEN division_by_zero THEN END;
    INSERT INTO log VALUES (7);
END'$$, 'the transaction may write again after a failed reading');
SELECT results_eq('TABLE log', 'VALUES (7)', 'no source wrote');

-- Privileges.  The role goes when the transaction is rolled back.
BEGIN;
CREATE ROLE source_reader;
GRANT SELECT (d) ON numbers TO source_reader;
GRANT SELECT ON parted, doubled TO source_reader;
ALTER TABLE parted ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON parted USING (key < 10);
CREATE FUNCTION peek(x real) RETURNS bool LANGUAGE plpgsql COST 0.001
AS 'BEGIN ASSERT x < 9; RETURN true; END';
ALTER TABLE numbers SET (parallel_workers = 1);
SET LOCAL ROLE source_reader;
SELECT is(mean('numbers', '{d}'), '{1000,500.5}', 'a grant on the features is enough');
SELECT throws_ok($$SELECT mean('numbers', '{d,e}')$$, '42501', NULL, 'a feature that is not granted');
SELECT throws_ok($$SELECT mean('numbers', '{d}', 'e')$$, '42501', NULL, 'a weight that is not granted');
SELECT throws_ok($$SELECT mean('high', '{x}')$$, '42501', NULL, 'a partition that is not granted');
SELECT throws_ok('SELECT kmeans.sample(NULL::numbers, 1)', '42501', NULL, 'a sample needs every column');
SELECT is(mean('parted', '{x}'), '{2,1.5}', 'row security');
SELECT is(mean('SELECT x FROM parted WHERE peek(x)'), '{2,1.5}', 'a filter sees no hidden row');
SELECT is(mean('doubled', '{y}'), '{3,8}', 'a view has its owner''s rights');
SELECT is(count(*), 2::int8, 'row security in a sample') FROM kmeans.sample(NULL::parted, 10);
SELECT * FROM finish();
ROLLBACK;
