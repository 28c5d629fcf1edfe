-- The first byte picks the columns, and the rest is a request.  A shard answers it, and the answer
-- is read back.

CREATE FUNCTION target(input bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM answer(get_byte(input, 0) % 6, frame(substr(input, 2)));
END
$$;

INSERT INTO seeds SELECT byte(call_id) || unframe(request) FROM rounds;
