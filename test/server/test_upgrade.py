"""pg_upgrade keeps stored models.  KMEANS_OLD_PG_CONFIG names the installation to start from."""

import os
import subprocess
from pathlib import Path

import pytest

from servers import Database, Server

OLD_PG_CONFIG = os.environ.get("KMEANS_OLD_PG_CONFIG")

SETUP = """
    CREATE TABLE customers AS
    SELECT id, id % 3 * 20 + id % 7 AS age, (id % 3 * 100 + id % 11)::numeric AS income,
           'region ' || id % 4 AS region
    FROM generate_series(1, 600) AS id;
    SELECT FROM kmeans.train('segments', 'customers', 2, '{age,income}');
    SELECT FROM kmeans.train('segments', 'customers', 3, '{age,income,region}');
    SELECT FROM kmeans.set_name('segments', 1, 'première');
    CREATE VIEW labels AS SELECT id, kmeans.predict_name('segments', c) AS name FROM customers c;
"""
CONTENTS = """
    SELECT version, is_current, model FROM segments ORDER BY version;
    SELECT * FROM labels ORDER BY id;
"""


@pytest.mark.skipif(not OLD_PG_CONFIG, reason="KMEANS_OLD_PG_CONFIG is not set")
def test_models_and_views_survive_pg_upgrade(server, conn):
    old = server.directory.parent / "old"
    script = Path(__file__).parents[2] / "scripts/server"
    before = subprocess.check_output(
        [script, "-d", old, "run", "psql", "-XqAt", "-vON_ERROR_STOP=1"],
        input=f"\\o /dev/null\n{SETUP}\\o\n{CONTENTS}",
        env={**os.environ, "PG_CONFIG": OLD_PG_CONFIG},
        text=True,
    )
    assert len(before.splitlines()) == 2 + 600 and "première" in before

    old_bindir = subprocess.check_output([OLD_PG_CONFIG, "--bindir"], text=True).strip()
    old_data = old / "cluster/data"
    new = Server.create({})
    try:
        if conn.info.server_version >= 180000:  # the first to enable them by default
            new.run("pg_checksums", "--disable", "--no-sync", new.data)
        new.run("pg_upgrade", "-b", f"{old}/root{old_bindir}", "-d", old_data, "-D", new.data)
        new.start()
        database = Database(new, "postgres")
        assert database.psql("-At", input=CONTENTS).stdout == before
        retrain = "SELECT version FROM kmeans.train('segments', 'customers', 3, '{age,income}')"
        assert database.psql("-At", input=retrain).stdout == "3\n"
    finally:
        new.remove()
