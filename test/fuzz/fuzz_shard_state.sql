-- Three bytes pick a call, one of its rounds, and how the rest becomes a shard's answer in that
-- round.  The other rounds get true answers, and the coordinator carries the call to its end.

CREATE FUNCTION shard(request bytea, round int) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
	input bytea := current_setting('fuzz.input');
	call_id int := current_setting('fuzz.call');
BEGIN
	IF round <> get_byte(input, 1) % 8 THEN
		RETURN answer(call_id, request);
	END IF;
	RETURN CASE get_byte(input, 2) % 3
		WHEN 0 THEN frame(substr(input, 4))
		WHEN 1 THEN kmeans.shard_combine(answer(call_id, request), frame(substr(input, 4)))
		ELSE substr(input, 4)
	END;
END
$$;

CREATE FUNCTION target(input bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('fuzz.input', input::text, true), run_sharded(get_byte(input, 0) % 6);
END
$$;

INSERT INTO seeds
SELECT byte(call_id) || byte(round) || byte(way) || unframe(answer(call_id, request))
FROM rounds, generate_series(0, 1) way WHERE round < 8;
