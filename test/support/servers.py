"""The servers that tests talk to: the one that scripts/server started, and extra ones beside it."""

import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

database_numbers = itertools.count(1)


class Server:
    """A cluster in a directory of its own, which holds its data, its log and its only socket."""

    port = 5432

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.host = str(directory)
        self.data = directory / "data"
        self.log = directory / "log"

    @classmethod
    def main(cls) -> "Server":
        if "KMEANS_SERVER" not in os.environ:
            raise RuntimeError("these tests need a throwaway server: run them with scripts/test")
        return cls(Path(os.environ["KMEANS_SERVER"]) / "cluster")

    @classmethod
    def create(cls, settings: Mapping[str, object], standby_of: "Server | None" = None) -> "Server":
        """A stopped server, empty or a standby, that is removed with the main one at the latest."""
        main = cls.main().directory
        server = cls(Path(tempfile.mkdtemp(prefix="extra", dir=main)))
        shutil.chown(server.directory, main.stat().st_uid)
        if standby_of:
            source = standby_of.conninfo()
            server.run("pg_basebackup", "-NR", "--checkpoint=fast", "-d", source, "-D", server.data)
        else:
            server.run(
                "initdb", "-NAtrust", "-Upostgres", "-EUTF8", "--locale=C.UTF-8", server.data
            )
        server.configure(
            {
                "listen_addresses": "",
                "unix_socket_directories": server.host,
                "cron.host": server.host,
                "fsync": "off",
                **settings,
            }
        )
        return server

    def configure(self, settings: Mapping[str, object]) -> None:
        """Takes effect at the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def as_owner(self) -> dict[str, Any]:
        """Arguments for subprocess that run a program as the server's user, who is never root."""
        user = (
            {"user": self.directory.stat().st_uid, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        return {"cwd": self.directory, **user}

    def run(self, *command: object) -> None:
        arguments = [str(argument) for argument in command]
        subprocess.run(arguments, check=True, **self.as_owner())

    def start(self) -> None:
        self.run("pg_ctl", "start", "-D", self.data, "-l", self.log)

    def stop(self, mode: str = "fast") -> None:
        self.run("pg_ctl", "stop", "-D", self.data, "-m", mode)

    def remove(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.directory)

    def conninfo(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return f"host={self.host} port={self.port} dbname={dbname} user={user}"

    def connect(self, dbname: str = "postgres", user: str = "postgres", **options: Any) -> Any:
        return psycopg.connect(self.conninfo(dbname, user), **{"autocommit": True, **options})

    def has_extension(self, name: str) -> bool:
        with self.connect() as connection:
            query = "SELECT FROM pg_available_extensions WHERE name = %s"
            return connection.execute(query, [name]).rowcount > 0

    @contextmanager
    def fresh_database(self, *extensions: str) -> Iterator["Database"]:
        database = Database(self, f"test_{os.getpid()}_{next(database_numbers)}")
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {database.name}")
        try:
            with database.connect() as connection:
                for extension in extensions:
                    connection.execute(f"CREATE EXTENSION {extension}")
            yield database
        finally:
            for connection in database.connections:
                connection.close()
            with self.connect() as connection:
                connection.execute(f"DROP DATABASE {database.name} WITH (FORCE)")


class Database:
    def __init__(self, server: Server, name: str) -> None:
        self.server = server
        self.name = name
        self.conninfo = server.conninfo(name)
        self.connections: list[Any] = []

    def connect(self, user: str = "postgres", **options: Any) -> Any:
        """An autocommit connection that is closed with the database."""
        self.connections.append(self.server.connect(self.name, user, **options))
        return self.connections[-1]

    def psql(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs psql, which stops at the first error, and captures its output."""
        command = ["psql", "-Xq", "-vON_ERROR_STOP=1", "-d", self.conninfo, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)
