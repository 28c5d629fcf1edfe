"""Installs the last commit from each form of release, outside the checkout, and uses it.

Run by "scripts/check install", which gives it a server from whose installation to take ours out.
"""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from servers import Server

TOP = Path(__file__).parents[2]


def run(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True).strip()


def from_debian_package(root: Path, scratch: Path) -> None:
    for package in run(TOP / "scripts/package", "deb").splitlines():
        run("dpkg-deb", "--extract", package, root)


def from_pgxn_archive(root: Path, scratch: Path) -> None:
    archive = run(TOP / "scripts/package", "pgxn")
    client = ["pgxn", "install", "--nosudo", "--pg_config", os.environ["PG_CONFIG"], archive]
    run("env", f"MAKEFLAGS=-s -j{os.cpu_count()} DESTDIR={root}", *client)


def from_git_url(root: Path, scratch: Path) -> None:
    run("git", "clone", "--quiet", TOP.as_uri(), scratch)
    run("make", "-s", f"-j{os.cpu_count()}", "-C", scratch)
    run("make", "-s", "-C", scratch, "install", f"DESTDIR={root}")


@pytest.mark.parametrize("install", [from_debian_package, from_pgxn_archive, from_git_url])
def test_first_example_runs(install: Callable[[Path, Path], None], tmp_path: Path) -> None:
    server = Server.main()
    root = server.directory.parent / "root"
    for file in [*root.rglob("kmeans.*"), *root.rglob("kmeans--*")]:
        file.unlink()
    assert not server.has_extension("kmeans")

    install(root, tmp_path)

    example = re.findall(r"```sql\n(.*?)```", (TOP / "README.md").read_text(), re.DOTALL)[0]
    with server.fresh_database(*[] if "CREATE EXTENSION" in example else ["kmeans"]) as database:
        result = database.psql(input=example)
    assert result.returncode == 0 and result.stdout, result.stderr
