"""Runs the SQL blocks of each page of the manual, in order, in one psql session.

A comment on the line before a block changes that:

    <!-- needs: vector -->        run it only where the installation has these extensions
    <!-- run by: test/... -->     it needs more than one server, so the test named runs it
"""

import re
from pathlib import Path

import pytest

from servers import Database

TOP = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- (needs|run by): (.*?) -->\n+)? *```sql\n(.*?)^ *```", re.M | re.S)
PAGES = [
    str(path.relative_to(TOP))
    for path in sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")])
    if BLOCK.search(path.read_text())
]


def runnable_blocks(page, server):
    for kind, subject, sql in BLOCK.findall((TOP / page).read_text()):
        if kind == "run by":
            assert Path(page).name in (TOP / subject).read_text(), f"{subject} does not read {page}"
        elif all(map(server.has_extension, re.findall(r"\w+", subject))):
            assert not re.search(r"\bhost(addr)?\s*['=]", sql), (
                "a block must not reach other servers"
            )
            yield sql


@pytest.fixture
def empty_database(server):
    """With no extension.  Roles are server-wide, so those that a page made are dropped."""
    with server.connect() as admin:
        roles = "SELECT oid::regrole::text FROM pg_roles"
        before = set(admin.execute(roles))
        with server.fresh_database() as database:
            yield database
        for (role,) in set(admin.execute(roles)) - before:
            admin.execute(f"DROP ROLE {role}")


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, server, empty_database, start_server, tmp_path):
    script = "".join(runnable_blocks(page, server))
    if not script:
        pytest.skip("every block needs something that is not here")
    database = empty_database
    if re.search(r"\bcron\.|pg_cron", script):
        database = Database(start_server({"shared_preload_libraries": "pg_cron"}), "postgres")
    for extension, use in (("kmeans", ""), ("pg_cron", "cron.")):
        if use in script and not re.search(f"CREATE EXTENSION {extension}", script, re.I):
            script = f"CREATE EXTENSION {extension};\n{script}"

    result = database.psql("--echo-errors", input=script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
