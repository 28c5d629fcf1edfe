"""What the targets in test/fuzz have found, made without libFuzzer."""

import struct

import psycopg
import pytest

INT4, TEXT, DEFAULT_COLLATION = 23, 25, 100


def agreement_state(text_type=TEXT, size=2, text=b"\x05a", n_pairs=1, pair=(0, 0, 1.0)):
    """Of one row with the labels 7 and 'a', unless an argument damages it."""
    integers = struct.pack("!IIiq", INT4, 0, 1, 7)
    texts = struct.pack("!IIii", text_type, DEFAULT_COLLATION, 1, size) + text
    pairs = struct.pack("!q", n_pairs) + struct.pack("=iid", *pair)
    return integers + texts + pairs + struct.pack("!d", 1)


def test_damaged_agreement_state_is_refused(conn):
    # SQL cannot call a function that takes "internal", so this declares one without it.
    conn.execute("""
        CREATE FUNCTION deserialize(bytea) RETURNS bigint
        AS 'kmeans', 'kmeans_agreement_deserialize' LANGUAGE C STRICT;
        CREATE AGGREGATE receive(bytea) (STYPE = bytea, SFUNC = byteacat, FINALFUNC = deserialize)
    """)
    conn.execute("SELECT receive(%s)", [agreement_state()])
    for damage in (
        {"text_type": 0},
        {"text": b"\x7fa"},
        {"text": b"\x01\x12"},
        {"n_pairs": 1 << 61},
        {"pair": (1, 0, 1.0)},
        {"pair": (0, -1, 1.0)},
        {"pair": (0, 0, -1.0)},
    ):
        with pytest.raises(psycopg.errors.InvalidBinaryRepresentation, match="state is damaged"):
            conn.execute("SELECT receive(%s)", [agreement_state(**damage)])
    for size in (-5, 1 << 26):
        with pytest.raises(psycopg.errors.ProtocolViolation):
            conn.execute("SELECT receive(%s)", [agreement_state(size=size)])
