
CREATE FUNCTION sample(source anyelement, n bigint, seed bigint DEFAULT 0)
RETURNS SETOF anyelement
AS 'MODULE_PATHNAME', 'kmeans_sample'
LANGUAGE C STABLE PARALLEL UNSAFE COST 10000;

COMMENT ON FUNCTION sample(anyelement, bigint, bigint) IS
'exactly n uniformly drawn rows of a table or view, named as NULL::the_table';
