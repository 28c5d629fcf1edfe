"""Models that an earlier build wrote must open, in both forms, and answer as they did then."""

import json
import re
from pathlib import Path

import psycopg
import pytest

DIRECTORY = Path(__file__).parents[1] / "fixtures/models"
MODELS = sorted(DIRECTORY.glob("*.json"))


@pytest.fixture(scope="module")
def conn(module_database):
    conn = module_database.connect()
    conn.execute("CREATE TABLE stored (model kmeans.model)")
    return conn


def store(conn, data, form):
    conn.execute("DELETE FROM stored")
    with conn.cursor().copy(f"COPY stored FROM STDIN (FORMAT {form})") as copy:
        copy.write_row([data])


def test_every_algorithm_has_a_stored_model(conn):
    ((choices,),) = conn.execute("SELECT type FROM kmeans.options WHERE key = 'algorithm'")
    stored = {json.loads(path.read_bytes())["algorithm"] for path in MODELS}
    assert stored == set(re.findall(r'"(\w+)"', choices))


@pytest.mark.parametrize("form", ["text", "binary"])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_stored_model_answers_as_before(conn, path, form):
    store(
        conn,
        path.read_text("utf-8") if form == "text" else path.with_suffix(".bin").read_bytes(),
        form,
    )
    answers = [json.loads(line) for line in path.with_suffix(".answers").read_text().splitlines()]
    query = """SELECT kmeans.predict(model, p), kmeans.distance(model, p)
        FROM stored, CAST(%s AS jsonb) p"""

    assert {cluster_id for _, cluster_id, _ in answers} == {1, 2, 3}
    for point, cluster_id, distance in answers:
        found = conn.execute(query, [json.dumps(point)]).fetchall()
        assert found == [(cluster_id, pytest.approx(distance, rel=1e-9, abs=1e-12))]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "is cut short"),
        (lambda data: data + b"\0", "invalid length"),
        (lambda data: data.replace(b"north", b"n\xffrth"), "invalid byte sequence"),
    ],
)
def test_a_damaged_binary_model_is_refused(conn, damage, message):
    with pytest.raises(psycopg.DataError, match=message):
        store(conn, damage((DIRECTORY / "mixed.bin").read_bytes()), "binary")
