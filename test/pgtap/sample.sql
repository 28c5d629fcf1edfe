SELECT no_plan();

CREATE TABLE items (gone int, id int, body text);
INSERT INTO items SELECT 0, i, repeat(md5(i::text), 4) FROM generate_series(1, 20000) i;
ALTER TABLE items DROP gone;

SELECT is(ARRAY[count(*), count(DISTINCT id), count(*) FILTER (WHERE body = repeat(md5(id::text), 4))],
          array_fill(least(n, 20000)::int8, '{3}'), format('%s whole and distinct rows', n))
FROM unnest('{1,100,19999,20000,9000000000}'::int8[]) n, kmeans.sample(NULL::items, n) s
GROUP BY n ORDER BY n;
SELECT is_empty('SELECT * FROM kmeans.sample(NULL::items, 0)', 'no rows asked for');

SELECT results_eq('SELECT id FROM kmeans.sample(NULL::items, 50, 7)',
                  'SELECT id FROM kmeans.sample(NULL::items, 50, seed => 7)', 'a seed repeats its sample');
SELECT results_ne('SELECT id FROM kmeans.sample(NULL::items, 50, 7)',
                  'SELECT id FROM kmeans.sample(NULL::items, 50, 8)', 'another seed gives another');

CREATE TABLE in_memory AS SELECT * FROM kmeans.sample(NULL::items, 5000);
SET work_mem = '64kB';
SELECT results_eq('SELECT * FROM kmeans.sample(NULL::items, 5000)', 'TABLE in_memory',
                  'a sample larger than work_mem');

-- Each of the 20 triples out of six rows is expected 200 times.  43.8 is the 99.9th percentile of
-- chi-squared with 19 degrees of freedom.
CREATE VIEW six AS SELECT generate_series(1, 6) AS id;
CREATE TABLE triples AS
SELECT count(*) AS times
FROM generate_series(1, 4000) seed,
     LATERAL (SELECT array_agg(id ORDER BY id) AS triple FROM kmeans.sample(NULL::six, 3, seed)) s
GROUP BY triple;
SELECT is(count(*), 20::int8, 'every subset is drawn') FROM triples;
SELECT cmp_ok(sum((times - 200.0) ^ 2 / 200), '<', 43.8, 'and equally often') FROM triples;

CREATE TABLE nothing (x int);
SELECT is_empty('SELECT * FROM kmeans.sample(NULL::nothing, 5)', 'an empty table');
CREATE VIEW unpriced AS SELECT coalesce(price, offer) AS price
FROM (SELECT NULL::numeric(5, 2) AS price, NULL::numeric(5, 2) AS offer) t;
SELECT results_eq('SELECT price IS NULL FROM kmeans.sample(NULL::unpriced, 5)', ARRAY[true],
                  'a column that loses its precision in planning');
SELECT is(sum(size), 300::numeric, 'as a source')
FROM kmeans.centers(kmeans.fit('SELECT id FROM kmeans.sample(NULL::items, 300)', 2));

SELECT * FROM finish();
