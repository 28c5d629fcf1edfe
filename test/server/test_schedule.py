"""The retraining example, with its job run by a real pg_cron."""

import time
from pathlib import Path

from servers import Database

EXAMPLE = Path(__file__).parents[2] / "examples/retraining/example.sql"
FINISHED = "SELECT status, return_message FROM cron.job_run_details WHERE end_time IS NOT NULL"


def test_pg_cron_retrains_as_an_ordinary_role(require_extension, start_server):
    require_extension("pg_cron")
    server = start_server({"shared_preload_libraries": "pg_cron"})
    result = Database(server, "postgres").psql("-f", EXAMPLE)
    assert result.returncode == 0, result.stderr

    # The shortest interval is a minute, but a job can also run when the server starts.
    with server.connect() as conn:
        conn.execute("UPDATE cron.job SET schedule = '@reboot'")
    server.stop()
    server.start()

    with server.connect() as conn:
        deadline = time.monotonic() + 30
        while not (runs := conn.execute(FINISHED).fetchall()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert runs[0][0] == "succeeded", runs

        conn.execute("SET ROLE shop_dashboard")
        current = conn.execute("SELECT version, trained_by FROM kmeans.models").fetchall()
        assert current == [(3, "shop_analyst")]
        sizes = conn.execute("TABLE shop.segment_sizes").fetchall()
        assert sizes == [("big baskets", 500), ("occasional", 200), ("regulars", 200)]
