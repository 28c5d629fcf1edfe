"""The everyday calls with bound parameters, from real drivers and through a real pooler."""

import json
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pyodbc
import pytest
from psycopg.types.json import Jsonb

PASSWORD = secrets.token_hex()
JDBC_DRIVER = "/usr/share/java/postgresql.jar"


@pytest.fixture(scope="module")
def own_server(start_server):
    """JDBC cannot use a Unix socket, so this one also takes one role on the loopback address."""
    server = start_server()
    with server.connect() as conn:
        conn.execute(f"""
            CREATE EXTENSION kmeans;
            CREATE ROLE app LOGIN PASSWORD '{PASSWORD}';
            CREATE SCHEMA AUTHORIZATION app;
            SET ROLE app;
            CREATE TABLE t (x, y) AS VALUES (0, 0), (0, 1), (1, 0), (9, 9), (10, 9)""")
    server.stop()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server.port = probe.getsockname()[1]
    (server.data / "pg_hba.conf").write_text(
        "local all all trust\nhost all app 127.0.0.1/32 scram-sha-256\n"
    )
    server.configure({"listen_addresses": "127.0.0.1", "port": server.port})
    server.start()
    return server


@pytest.fixture
def pooler(own_server):
    """PgBouncer in transaction mode, taking its two server connections in turn."""
    directory = own_server.directory
    (directory / "users.txt").write_text('"app" ""\n')
    (directory / "pgbouncer.ini").write_text(
        "[databases]\n"
        f"postgres = host={directory} port={own_server.port}\n"
        "[pgbouncer]\n"
        f"unix_socket_dir = {directory}\nlisten_port = 6432\n"
        "auth_type = trust\nauth_file = users.txt\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with subprocess.Popen([program, "-q", "pgbouncer.ini"], **own_server.as_owner()) as process:
        while not (directory / ".s.PGSQL.6432").exists():
            assert process.poll() is None
            time.sleep(0.01)
        yield f"host={directory} port=6432 dbname=postgres user=app"
        process.terminate()


def write(call, name, features, options):
    assert call("SELECT version FROM kmeans.train(?, ?, ?, ?)", name, "t", 2, features) == 1
    train = "SELECT version FROM kmeans.train(?, ?, ?, ?, ?)"
    assert call(train, name, "t", None, features, options) == 2
    assert call("SELECT version FROM kmeans.update(?, ?)", name, "t") == 3
    assert call("SELECT kmeans.promote(?, ?)", name, 1) == 1
    call("SELECT kmeans.set_name(?, ?, ?)", name, 2, "far")


def read(call, name, features, array):
    assert call("SELECT kmeans.predict(?, ?, ?)", name, 9.5, 9) == 2
    assert call("SELECT kmeans.predict(?, ?)", name, array) == 1
    assert call("SELECT kmeans.predict_name(?, ?)", name, json.dumps({"y": 9, "x": 9})) == "far"
    assert call("SELECT kmeans.distance(?, ?, ?)", name, 9.5, 9) == pytest.approx(0, abs=1e-9)
    assert call("SELECT size FROM kmeans.centers(?)", name) == 3
    assert call("SELECT count(*) FROM kmeans.centers(kmeans.fit(?, ?, ?))", "t", 2, features) == 2
    model = call("SELECT kmeans.load(?, ?)", name, 1)
    assert call("SELECT kmeans.predict(CAST(? AS kmeans.model), ?, ?)", model, 9, 9) == 2


def psycopg_caller(conn):
    return lambda sql, *values: conn.execute(sql.replace("?", "%s"), values).fetchone()[0]


@pytest.mark.parametrize("prepare_threshold", [None, 0])
def test_psycopg(own_server, prepare_threshold):
    name = f"psycopg_{prepare_threshold}"
    with own_server.connect(user="app", prepare_threshold=prepare_threshold) as conn:
        write(psycopg_caller(conn), name, ["x", "y"], Jsonb({"seed": 1}))
        conn.execute("BEGIN READ ONLY")
        read(psycopg_caller(conn), name, ["x", "y"], [0.0, 1.0])


def test_odbc(own_server):
    settings = (
        f"Driver=PostgreSQL Unicode;Servername={own_server.host};Port={own_server.port};"
        "Database=postgres;Username=app"
    )
    with closing(pyodbc.connect(settings, autocommit=True)) as conn:

        def call(sql, *values):
            return conn.execute(sql, values).fetchval()

        write(call, "odbc", "{x,y}", '{"seed": 1}')
        conn.execute("SET default_transaction_read_only = on")
        read(call, "odbc", "{x,y}", "{0,1}")


def test_jdbc(own_server):
    url = f"jdbc:postgresql://127.0.0.1:{own_server.port}/postgres?user=app&password={PASSWORD}"
    program = Path(__file__).with_name("Everyday.java")
    result = subprocess.run(
        ["java", "-XX:TieredStopAtLevel=1", "-cp", JDBC_DRIVER, program, url],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    writes = ["1", "2", "3", "1", "true"]
    assert result.stdout.split() == writes + ["2", "1", "far", "3"] * 6 + ["2", "2"]


def test_pgbouncer(pooler):
    options = {"autocommit": True, "prepare_threshold": None}
    with psycopg.connect(pooler, **options) as conn, psycopg.connect(pooler, **options) as other:
        call = psycopg_caller(conn)
        # Two transactions at once make the pool open both of its connections.
        with other.transaction():
            other.execute("SELECT 1")
            call("SELECT 1")
        assert len({call("SELECT pg_backend_pid()") for _ in range(4)}) == 2

        write(call, "pooled", ["x", "y"], Jsonb({"seed": 1}))
        read(call, "pooled", ["x", "y"], [0.0, 1.0])
        for version, size in [(3, 6), (1, 3)]:
            other.execute("SELECT kmeans.promote('pooled', %s)", [version])
            assert [call("SELECT size FROM kmeans.centers('pooled')") for _ in range(2)] == [
                size
            ] * 2
