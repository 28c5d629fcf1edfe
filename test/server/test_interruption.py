"""A training that is cut short leaves the previous version current, and nothing else."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

# It spills, uses threads, and would run for many minutes.
LONG_TRAINING = """
SELECT kmeans.train('m', 't', 300, '{a,b,c,d}', '{"algorithm": "lloyd", "n_init": 1000}')"""


@pytest.fixture(scope="module")
def own_server(start_server):
    server = start_server({"maintenance_work_mem": "1MB", "kmeans.max_threads": 2})
    with server.connect() as conn:
        conn.execute("""
            CREATE EXTENSION kmeans;
            CREATE TABLE t AS
            SELECT random() a, random() b, random() c, random() d FROM generate_series(1, 100000);
            SELECT kmeans.save('m', kmeans.from_centers('{7}'))""")
    return server


@pytest.fixture
def trainer(own_server):
    with own_server.connect() as conn:
        yield conn


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").iterdir()))


def temporary_files(server):
    return list(server.data.glob("base/pgsql_tmp/*"))


def is_ready(server):
    try:
        server.connect().close()
    except psycopg.OperationalError:
        return False
    return True


def interrupt(server, trainer, action):
    pid = trainer.info.backend_pid
    with ThreadPoolExecutor() as pool:
        training = pool.submit(trainer.execute, LONG_TRAINING)
        try:
            wait_for(lambda: temporary_files(server) and threads(pid) > 1)
        finally:
            action(pid)
        return training.exception()


def assert_untouched(server):
    assert temporary_files(server) == []
    with server.connect() as conn:
        conn.execute("SET lock_timeout = '5s'; SELECT kmeans.promote('m', 1)")
        query = "SELECT version, is_current, kmeans.center('m', 1) FROM m"
        assert conn.execute(query).fetchall() == [(1, True, [7])]


def test_a_cancel(own_server, trainer):
    error = interrupt(own_server, trainer, lambda _: trainer.cancel())
    assert isinstance(error, psycopg.errors.QueryCanceled)
    wait_for(lambda: threads(trainer.info.backend_pid) == 1)
    assert_untouched(own_server)


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("statement_timeout = '400ms'", psycopg.errors.QueryCanceled),
        ("temp_file_limit = '500kB'", psycopg.errors.ConfigurationLimitExceeded),
    ],
)
def test_a_limit(own_server, trainer, setting, error):
    trainer.execute(f"SET {setting}")
    with pytest.raises(error):
        trainer.execute(LONG_TRAINING)
    wait_for(lambda: threads(trainer.info.backend_pid) == 1)
    assert_untouched(own_server)


def test_a_first_training_leaves_no_table(own_server, trainer):
    trainer.execute("SET statement_timeout = '200ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        trainer.execute(LONG_TRAINING.replace("'m'", "'first'"))
    trainer.execute("RESET statement_timeout")
    assert trainer.execute("SELECT to_regclass('first')").fetchall() == [(None,)]


@pytest.mark.parametrize("kill", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_backend(own_server, trainer, kill):
    pid = trainer.info.backend_pid
    error = interrupt(own_server, trainer, lambda pid: os.kill(pid, kill))
    assert isinstance(error, psycopg.OperationalError)
    wait_for(lambda: not Path(f"/proc/{pid}").exists() and is_ready(own_server))
    assert_untouched(own_server)
