-- Topics in a news wire, with the most typical stories of each.  Writes documents.svg.
\ir ../setup.sql

CREATE TEMP TABLE stories (id serial, body text);
\copy stories (body) FROM PROGRAM 'examples/debian-file weka /usr/share/doc/weka/examples/ReutersCorn-train.arff | sed -n "s/^.\(.*\).,[01]$/\1/p"'

-- PostgreSQL's own parser finds the words.  The vocabulary is the 600 that most stories use.
CREATE TEMP TABLE uses AS
SELECT id, lexeme AS word, cardinality(positions) AS times
FROM stories, unnest(to_tsvector('english', body))
WHERE lexeme ~ '^[a-z]{3,}$' AND lexeme NOT IN ('reuter', 'said');

CREATE TEMP TABLE words AS
SELECT word, row_number() OVER (ORDER BY count(*) DESC, word) AS place,
	ln((SELECT count(*) FROM stories) / count(*)::float8) AS rarity
FROM uses GROUP BY word ORDER BY place LIMIT 600;

-- One TF-IDF vector per story.
CREATE TEMP TABLE vectors AS
SELECT id, array_agg(coalesce((1 + ln(times)) * rarity, 0) ORDER BY place) AS tfidf
FROM (SELECT DISTINCT id FROM uses JOIN words USING (word)) AS known
CROSS JOIN words LEFT JOIN uses USING (id, word) GROUP BY id;

SELECT k, n_rows FROM kmeans.train('pg_temp.topics', 'vectors', 10, '{tfidf}', '{"metric": "cosine"}');

-- Name each topic after the three words that its centre weighs most.
SELECT count(kmeans.set_name('pg_temp.topics', cluster_id, (
	SELECT string_agg(word, ', ')
	FROM (SELECT word FROM words ORDER BY center[place] DESC LIMIT 3) AS top))) AS named
FROM kmeans.centers('pg_temp.topics');

-- The most typical stories are those nearest to their centre.
SELECT cluster_id, name, left(regexp_replace(replace(body, '&lt;', '<'), '\s+', ' ', 'g'), 48) AS story
FROM (
	SELECT cluster_id, name, id, row_number() OVER (PARTITION BY cluster_id ORDER BY distance, id) AS rank
	FROM vectors, kmeans.score('pg_temp.topics', tfidf)) AS ranked
JOIN stories USING (id) WHERE rank <= 2 ORDER BY cluster_id, rank;

\cd :out
SELECT kmeans.plot('pg_temp.topics', 'vectors', '{"title": "Topics of Reuters stories", "width": 900}')
\g (format=unaligned tuples_only=on) documents.svg
