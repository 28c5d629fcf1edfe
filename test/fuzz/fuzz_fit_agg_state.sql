-- The first byte picks another worker's state, if any, and the rest is a state of fit_agg.  They
-- are merged and fitted.

CREATE AGGREGATE state_of("any", bigint, jsonb, float8) (
	STYPE = internal, SFUNC = kmeans.fit_agg_step, FINALFUNC = kmeans.fit_agg_serialize);
CREATE AGGREGATE model_of(bytea, regproc, regproc) (
	STYPE = internal, SFUNC = merge_state, FINALFUNC = kmeans.fit_agg_final);

CREATE TABLE states AS
SELECT row_number() OVER ()::int AS id, state FROM (
	SELECT unnest(ARRAY[
		state_of(x, 2, NULL, 1),
		state_of(v, 3, '{"metric": "cosine"}', w),
		state_of(p, 2, '{"missing": "impute"}', w),
		state_of(jsonb_build_object('c', p.c, 'v', CASE WHEN false THEN v END), 2, NULL, 1)
	]) FROM sample, LATERAL (SELECT n, c, t) p WHERE x < 23
) AS all_states (state);

CREATE FUNCTION target(input bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM model_of(state, 'kmeans.fit_agg_deserialize', 'kmeans.fit_agg_combine')
	FROM (SELECT state FROM states WHERE id = get_byte(input, 0) % 5
		UNION ALL SELECT substr(input, 2)) both_states;
END
$$;

INSERT INTO seeds SELECT byte(other) || state FROM states, unnest(ARRAY[0, id]) other;
