-- The input is a state of adjusted_rand over integers and texts.  It is merged with a true one.

CREATE AGGREGATE state_of("any", "any") (
	STYPE = internal, SFUNC = kmeans.agreement_add, FINALFUNC = kmeans.agreement_serialize);
CREATE AGGREGATE score_of(bytea, regproc, regproc) (
	STYPE = internal, SFUNC = merge_state, FINALFUNC = kmeans.adjusted_rand_final);

CREATE TABLE whole AS SELECT state_of(n, c) AS state FROM sample;

CREATE FUNCTION target(input bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM score_of(part, 'kmeans.agreement_deserialize', 'kmeans.agreement_combine')
	FROM whole, unnest(ARRAY[state, input]) part;
END
$$;

INSERT INTO seeds SELECT state_of(n, c) FROM sample GROUP BY ROLLUP (w);
