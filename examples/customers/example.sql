-- Segments of a bank's loan customers.  Writes customers.html and customers.svg.
\ir ../setup.sql

CREATE TEMP TABLE loans (
	account text, months integer, history text, purpose text, amount numeric, savings text,
	employed text, installment_rate integer, personal text, guarantor text, resident integer,
	property text, age integer, other_plans text, housing text, credits integer, job text,
	dependents integer, phone text, foreign_worker text, outcome text);
\copy loans FROM PROGRAM 'examples/debian-file weka /usr/share/doc/weka/examples/credit-g.arff | grep "^[^%@]"' (FORMAT csv, QUOTE '''')

-- Amounts are skewed, so they are compared by ratio.  Housing is a category.
\set features '{amount,months,age,housing}'
\set options '{"transform": {"amount": "log"}}'

SELECT k, round(explained_share::numeric, 2) AS explained, round(silhouette::numeric, 2) AS silhouette,
	round(gap::numeric, 2) AS gap, is_elbow, recommended
FROM kmeans.choose_k('loans', 2, 12, :'features', :'options');

-- The elbow is at 4.  A k of NULL would take the recommendation.
SELECT k, n_rows FROM kmeans.train('pg_temp.segments', 'loans', 4, :'features', :'options');

-- The outcome of each loan was no feature, yet it differs between the segments.
SELECT cluster_id, size, description,
	round(100 * avg((outcome = 'bad')::integer)) AS percent_bad
FROM kmeans.describe('pg_temp.segments')
JOIN loans ON kmeans.predict('pg_temp.segments', loans) = cluster_id
GROUP BY cluster_id, size, description ORDER BY cluster_id;

\cd :out
SELECT kmeans.report('pg_temp.segments', 'loans', '{"title": "Loan customers"}')
\g (format=unaligned tuples_only=on) customers.html
SELECT kmeans.plot('pg_temp.segments', options => '{"chart": "profile", "title": "Loan customers"}')
\g (format=unaligned tuples_only=on) customers.svg
