
-- Training

CREATE FUNCTION kmeans.train(
	name text,
	source text,
	k bigint DEFAULT NULL,
	features text[] DEFAULT NULL,
	options jsonb DEFAULT NULL,
	weight text DEFAULT NULL,
	OUT version integer,
	OUT is_current boolean,
	OUT k integer,
	OUT n_rows bigint,
	OUT n_skipped bigint,
	OUT inertia float8,
	OUT scale text,
	OUT iterations integer,
	OUT converged boolean,
	OUT seconds float8
) AS 'MODULE_PATHNAME', 'kmeans_train' LANGUAGE C VOLATILE PARALLEL UNSAFE COST 10000;
COMMENT ON FUNCTION kmeans.train IS 'clusters a table or query, and stores the model as a new version';

CREATE FUNCTION kmeans.fit(
	source text,
	k bigint DEFAULT NULL,
	features text[] DEFAULT NULL,
	options jsonb DEFAULT NULL,
	weight text DEFAULT NULL
) RETURNS kmeans.model
	AS 'MODULE_PATHNAME', 'kmeans_fit' LANGUAGE C VOLATILE PARALLEL UNSAFE COST 10000;
COMMENT ON FUNCTION kmeans.fit IS 'clusters a table or query, and returns the model without storing it';

CREATE FUNCTION kmeans.update(
	name kmeans.model_ref,
	source text,
	options jsonb DEFAULT NULL,
	weight text DEFAULT NULL,
	OUT version integer,
	OUT is_current boolean,
	OUT k integer,
	OUT n_rows bigint,
	OUT n_skipped bigint,
	OUT inertia float8,
	OUT scale text,
	OUT iterations integer,
	OUT converged boolean,
	OUT seconds float8
) AS 'MODULE_PATHNAME', 'kmeans_update' LANGUAGE C VOLATILE PARALLEL UNSAFE COST 10000;
COMMENT ON FUNCTION kmeans.update IS 'moves the current centres towards new rows, and stores a new version';

-- Centres

CREATE FUNCTION kmeans.from_centers(
	centers float8[],
	weights float8[] DEFAULT NULL,
	features text[] DEFAULT NULL,
	options jsonb DEFAULT NULL
) RETURNS kmeans.model
	AS 'MODULE_PATHNAME', 'kmeans_from_centers' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION kmeans.from_centers IS 'makes a model of centres found elsewhere';

CREATE FUNCTION kmeans.centers(model kmeans.model)
RETURNS TABLE (cluster_id integer, name text, size bigint, weight float8, inertia float8,
	radius float8, center float8[])
	AS 'MODULE_PATHNAME', 'kmeans_centers' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100 ROWS 10;
CREATE FUNCTION kmeans.centers(model kmeans.model_ref)
RETURNS TABLE (cluster_id integer, name text, size bigint, weight float8, inertia float8,
	radius float8, center float8[])
	AS 'MODULE_PATHNAME', 'kmeans_centers' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 100 ROWS 10;
COMMENT ON FUNCTION kmeans.centers(kmeans.model) IS 'lists the clusters, with centres in raw units';
COMMENT ON FUNCTION kmeans.centers(kmeans.model_ref) IS 'lists the clusters, with centres in raw units';

CREATE FUNCTION kmeans.center(model kmeans.model, cluster_id integer) RETURNS float8[]
	AS 'MODULE_PATHNAME', 'kmeans_center' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
CREATE FUNCTION kmeans.center(model kmeans.model_ref, cluster_id integer) RETURNS float8[]
	AS 'MODULE_PATHNAME', 'kmeans_center' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 10;
COMMENT ON FUNCTION kmeans.center(kmeans.model, integer) IS 'gives one centre in raw units';
COMMENT ON FUNCTION kmeans.center(kmeans.model_ref, integer) IS 'gives one centre in raw units';
