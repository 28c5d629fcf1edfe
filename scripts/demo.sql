\pset footer off
\pset linestyle unicode

\echo Loading Fashion-MNIST: 60,000 images of 28 x 28 pixels
CREATE TABLE images (id int PRIMARY KEY, garment text, pixels smallint[]);
\copy images FROM PROGRAM 'scripts/fashion-mnist'
VACUUM ANALYZE images;

\echo
\set ECHO queries
SELECT version, k, n_rows, inertia::real, iterations, round(seconds::numeric, 2) AS seconds
FROM kmeans.train('looks', 'images', 10, '{pixels}');
\set ECHO none

CREATE TEMPORARY TABLE summary AS
SELECT DISTINCT ON (cluster_id)
       cluster_id, sum(count(*)) OVER by_cluster AS images, garment AS mostly,
       round(100 * count(*) / sum(count(*)) OVER by_cluster) AS percent
FROM (SELECT kmeans.predict('looks', pixels) AS cluster_id, garment FROM images) AS labelled
GROUP BY cluster_id, garment
WINDOW by_cluster AS (PARTITION BY cluster_id)
ORDER BY cluster_id, count(*) DESC;

SELECT kmeans.set_name('looks', cluster_id, format('%s (%s%%)', mostly, percent))
FROM summary \g /dev/null

\echo 'The clusters, each with its most common garment, which training did not see:'
TABLE summary;

\echo Their centres:
CREATE TEMPORARY VIEW pictures AS
SELECT cluster_id, cluster_id || ': ' || name || E'\n' || string_agg(line, E'\n' ORDER BY y) AS picture
FROM kmeans.centers('looks'), generate_series(0, 26, 2) AS y,
     LATERAL (SELECT string_agg(substr(' .:-=+*#%@', 1 + (center[y * 28 + x] / 24)::int, 1), '' ORDER BY x)
              FROM generate_series(2, 27) AS x) AS lines (line)
GROUP BY cluster_id, name;

SELECT min(picture) FILTER (WHERE cluster_id % 3 = 1), min(picture) FILTER (WHERE cluster_id % 3 = 2),
       min(picture) FILTER (WHERE cluster_id % 3 = 0)
FROM pictures GROUP BY (cluster_id - 1) / 3 ORDER BY (cluster_id - 1) / 3 \g (tuples_only border=0)

SELECT kmeans.report('looks', 'images') \g (tuples_only format=unaligned) kmeans-report.html
\echo A report with charts is in kmeans-report.html.
