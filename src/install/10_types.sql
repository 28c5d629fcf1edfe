
-- Model values

CREATE TYPE kmeans.model;

CREATE FUNCTION kmeans.model_in(cstring) RETURNS kmeans.model
	AS 'MODULE_PATHNAME', 'kmeans_model_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
CREATE FUNCTION kmeans.model_out(kmeans.model) RETURNS cstring
	AS 'MODULE_PATHNAME', 'kmeans_model_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
CREATE FUNCTION kmeans.model_recv(internal) RETURNS kmeans.model
	AS 'MODULE_PATHNAME', 'kmeans_model_recv' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 100;
CREATE FUNCTION kmeans.model_send(kmeans.model) RETURNS bytea
	AS 'MODULE_PATHNAME', 'kmeans_model_send' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 100;

-- Not compressed: centres barely shrink, and compression cannot be cancelled.
CREATE TYPE kmeans.model (
	INPUT = kmeans.model_in,
	OUTPUT = kmeans.model_out,
	RECEIVE = kmeans.model_recv,
	SEND = kmeans.model_send,
	INTERNALLENGTH = VARIABLE,
	STORAGE = external
);

CREATE FUNCTION kmeans.model_from_jsonb(jsonb) RETURNS kmeans.model
	AS 'MODULE_PATHNAME', 'kmeans_model_from_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
CREATE FUNCTION kmeans.model_to_jsonb(kmeans.model) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'kmeans_model_to_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;

CREATE CAST (jsonb AS kmeans.model) WITH FUNCTION kmeans.model_from_jsonb(jsonb) AS ASSIGNMENT;
CREATE CAST (kmeans.model AS jsonb) WITH FUNCTION kmeans.model_to_jsonb(kmeans.model) AS ASSIGNMENT;

CREATE FUNCTION kmeans.model_equal(kmeans.model, kmeans.model) RETURNS boolean
	AS 'MODULE_PATHNAME', 'kmeans_model_equal' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION kmeans.model_hash(kmeans.model) RETURNS integer
	AS 'MODULE_PATHNAME', 'kmeans_model_hash' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR kmeans.= (
	LEFTARG = kmeans.model,
	RIGHTARG = kmeans.model,
	FUNCTION = kmeans.model_equal,
	COMMUTATOR = OPERATOR(kmeans.=),
	RESTRICT = eqsel,
	JOIN = eqjoinsel,
	HASHES
);
CREATE OPERATOR CLASS kmeans.model_ops DEFAULT FOR TYPE kmeans.model USING hash AS
	OPERATOR 1 kmeans.=,
	FUNCTION 1 kmeans.model_hash(kmeans.model);

COMMENT ON TYPE kmeans.model IS 'a trained model: centres, cluster statistics and preprocessing';
COMMENT ON FUNCTION kmeans.model_in IS 'reads a model from JSON text';
COMMENT ON FUNCTION kmeans.model_out IS 'writes a model as JSON text';
COMMENT ON FUNCTION kmeans.model_recv IS 'reads a model from its binary form';
COMMENT ON FUNCTION kmeans.model_send IS 'writes a model in its binary form';
COMMENT ON FUNCTION kmeans.model_from_jsonb IS 'converts jsonb to a model';
COMMENT ON FUNCTION kmeans.model_to_jsonb IS 'converts a model to jsonb';
COMMENT ON FUNCTION kmeans.model_equal IS 'whether two models are the same in every field';
COMMENT ON FUNCTION kmeans.model_hash IS 'hashes a model';
COMMENT ON OPERATOR kmeans.= (kmeans.model, kmeans.model) IS 'equal';
COMMENT ON OPERATOR CLASS kmeans.model_ops USING hash IS 'lets GROUP BY and DISTINCT take models';
COMMENT ON OPERATOR FAMILY kmeans.model_ops USING hash IS 'lets GROUP BY and DISTINCT take models';
COMMENT ON CAST (jsonb AS kmeans.model) IS 'converts jsonb to a model';
COMMENT ON CAST (kmeans.model AS jsonb) IS 'converts a model to jsonb';

-- Names of model tables

CREATE TYPE kmeans.model_ref;

CREATE FUNCTION kmeans.model_ref_in(cstring) RETURNS kmeans.model_ref
	AS 'MODULE_PATHNAME', 'kmeans_model_ref_in' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION kmeans.model_ref_out(kmeans.model_ref) RETURNS cstring
	AS 'textout' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION kmeans.model_ref_recv(internal) RETURNS kmeans.model_ref
	AS 'MODULE_PATHNAME', 'kmeans_model_ref_recv' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION kmeans.model_ref_send(kmeans.model_ref) RETURNS bytea
	AS 'textsend' LANGUAGE internal STABLE STRICT PARALLEL SAFE;

-- The string category makes a bare literal choose this type over kmeans.model.
CREATE TYPE kmeans.model_ref (
	INPUT = kmeans.model_ref_in,
	OUTPUT = kmeans.model_ref_out,
	RECEIVE = kmeans.model_ref_recv,
	SEND = kmeans.model_ref_send,
	LIKE = pg_catalog.text,
	CATEGORY = 'S'
);

CREATE FUNCTION kmeans.model_ref_from_text(text) RETURNS kmeans.model_ref
	AS 'MODULE_PATHNAME', 'kmeans_model_ref_from_text' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION kmeans.model_ref_from_regclass(regclass) RETURNS kmeans.model_ref
	AS 'MODULE_PATHNAME', 'kmeans_model_ref_from_regclass' LANGUAGE C STABLE STRICT PARALLEL SAFE;

CREATE CAST (text AS kmeans.model_ref) WITH FUNCTION kmeans.model_ref_from_text(text) AS IMPLICIT;
CREATE CAST (varchar AS kmeans.model_ref) WITH FUNCTION kmeans.model_ref_from_text(text) AS IMPLICIT;
CREATE CAST (regclass AS kmeans.model_ref)
	WITH FUNCTION kmeans.model_ref_from_regclass(regclass) AS IMPLICIT;

COMMENT ON TYPE kmeans.model_ref IS 'the schema-qualified name of a model table';
COMMENT ON FUNCTION kmeans.model_ref_in IS 'reads the name of a model table, and adds its schema';
COMMENT ON FUNCTION kmeans.model_ref_out IS 'writes the name of a model table';
COMMENT ON FUNCTION kmeans.model_ref_recv IS 'reads the name of a model table from its binary form';
COMMENT ON FUNCTION kmeans.model_ref_send IS 'writes the name of a model table in its binary form';
COMMENT ON FUNCTION kmeans.model_ref_from_text IS 'adds the schema to the name of a model table';
COMMENT ON FUNCTION kmeans.model_ref_from_regclass IS 'gives the qualified name of a model table';
COMMENT ON CAST (text AS kmeans.model_ref) IS 'names a model table';
COMMENT ON CAST (varchar AS kmeans.model_ref) IS 'names a model table';
COMMENT ON CAST (regclass AS kmeans.model_ref) IS 'names a model table, following a rename';

-- The rows of model tables.  These columns are frozen: ALTER TYPE would fail while any session has
-- a temporary model table, so anything new goes into the model value.
CREATE TYPE kmeans.model_version AS (
	version integer,
	is_current boolean,
	trained_at timestamptz,
	trained_by text,
	source text,
	options jsonb,
	k integer,
	n_rows bigint,
	n_skipped bigint,
	inertia float8,
	note text,
	model kmeans.model
);

COMMENT ON TYPE kmeans.model_version IS 'a row of a model table: one version of a model';
