-- A photograph in 16 and in 4 colours.  Writes colours.jpg.
\ir ../setup.sql

CREATE TEMP TABLE pixels (position serial, red integer, green integer, blue integer);
\copy pixels (red, green, blue) FROM PROGRAM 'examples/debian-file python3-imageio /usr/lib/python3/dist-packages/imageio/resources/images/astronaut.png | pngtopnm 2>/dev/null | pamscale -width 300 | tail -c $((300 * 300 * 3)) | od -An -v -tu1 -w3 | awk -v OFS=, "{ print \$1, \$2, \$3 }"' (FORMAT csv)

-- The three channels share one unit, so they are not scaled.
CREATE TEMP TABLE palettes AS
SELECT k, kmeans.fit('pixels', k, '{red,green,blue}', '{"scale": "none"}') AS model
FROM unnest('{4,16}'::integer[]) AS k;

-- Each pixel takes the colour of its centre.
CREATE TEMP TABLE repainted AS
SELECT k, position, kmeans.center(model, kmeans.predict(model, red, green, blue))::integer[] AS colour
FROM palettes, pixels;

SELECT k, count(DISTINCT colour) AS colours,
	round(sqrt(avg((red - colour[1]) ^ 2 + (green - colour[2]) ^ 2 + (blue - colour[3]) ^ 2) / 3)) AS rms_error
FROM repainted JOIN pixels USING (position) GROUP BY k ORDER BY k;

-- The original and the two copies side by side, as a text image for netpbm.
\cd :out
SELECT 'P3 900 300 255 ' || string_agg(array_to_string(colour, ' '), E'\n' ORDER BY (position - 1) / 300, k DESC, position)
FROM (TABLE repainted UNION ALL SELECT 256, position, ARRAY[red, green, blue] FROM pixels) AS panels
\g (format=unaligned tuples_only=on) | pnmtojpeg -quality 80 >colours.jpg
