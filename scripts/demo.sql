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
CREATE TEMPORARY VIEW picture_lines AS
SELECT cluster_id, -1 AS y, cluster_id || ': ' || name AS line FROM kmeans.centers('looks')
UNION ALL
SELECT cluster_id, y,
       string_agg(substr(' .:-=+*#%@', 1 + (center[y * 28 + x] / 26)::int, 1), '' ORDER BY x)
FROM kmeans.centers('looks'), generate_series(0, 26, 2) AS y, generate_series(3, 26) AS x
GROUP BY cluster_id, y;

SELECT string_agg(rpad(line, 24), '  ' ORDER BY cluster_id) FROM picture_lines
GROUP BY (cluster_id - 1) / 4, y ORDER BY (cluster_id - 1) / 4, y \g (tuples_only format=unaligned)

\echo
SELECT kmeans.report('looks', 'images') \g (tuples_only format=unaligned) kmeans-report.html
\echo A report with charts is in kmeans-report.html.
