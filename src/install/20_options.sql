
CREATE FUNCTION list_options(
	OUT key text, OUT type text, OUT default_value text, OUT meaning text, OUT needs text,
	OUT functions text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'kmeans_list_options'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE ROWS 40;
COMMENT ON FUNCTION list_options IS 'the rows of the view kmeans.options';

CREATE VIEW options AS SELECT * FROM list_options();
COMMENT ON VIEW options IS 'every key that the argument "options" takes, with its type, default and meaning';
GRANT SELECT ON options TO PUBLIC;
