-- Fashion-MNIST's photographs of garments, and the centres drawn as pictures.  Writes fashion.png and
-- fashion.svg.  "-v images=N" uses only the first N.
\ir ../setup.sql
\if :{?images}
	\setenv IMAGES :images
\endif

CREATE TEMP TABLE images (id integer, garment text, pixels real[]);
\copy images FROM PROGRAM 'scripts/fashion-mnist $IMAGES'

SELECT k, n_rows FROM kmeans.train('pg_temp.looks', 'images', 10, '{pixels}');

-- Training never saw the garments' names.  How well do the clusters agree with them?
SELECT round(adjusted_rand::numeric, 2) AS adjusted_rand,
	round(normalized_mutual_info::numeric, 2) AS mutual_info,
	round(silhouette::numeric, 3) AS silhouette, round(silhouette_se::numeric, 3) AS silhouette_se
FROM kmeans.evaluate('pg_temp.looks', 'images', 'garment');

-- Name each cluster after its commonest garment.
SELECT count(kmeans.set_name('pg_temp.looks', cluster_id, garment)) AS named
FROM (
	SELECT kmeans.predict('pg_temp.looks', pixels) AS cluster_id,
		mode() WITHIN GROUP (ORDER BY garment) AS garment
	FROM images GROUP BY 1) AS commonest;

SELECT cluster_id, name, size FROM kmeans.centers('pg_temp.looks');

\cd :out
SELECT kmeans.plot('pg_temp.looks', 'images', '{"title": "Fashion-MNIST in ten clusters", "width": 900}')
\g (format=unaligned tuples_only=on) fashion.svg

-- A centre has 784 pixels too.  All ten in a row, as a text image for netpbm.
SELECT 'P2 280 28 255 ' || string_agg(round(255 - grey)::text, E'\n' ORDER BY (i - 1) / 28, cluster_id, i)
FROM kmeans.centers('pg_temp.looks'), unnest(center) WITH ORDINALITY AS pixel (grey, i)
\g (format=unaligned tuples_only=on) | pamenlarge 3 | pnmtopng >fashion.png
