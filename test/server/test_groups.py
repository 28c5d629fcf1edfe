"""fit_agg and cluster past work_mem, and in parallel plans."""

import contextlib
import re
from pathlib import Path

import psycopg
import pytest
from psycopg.types.json import Jsonb

N_ROWS = 120_000
N_RARE = 6


@pytest.fixture(scope="module")
def tables(module_database):
    """Four blobs in sorted order.  The last rows are far away only once "rate" is scaled."""
    module_database.connect().execute(f"""
        SELECT setseed(0.5);
        CREATE TABLE sorted WITH (parallel_workers = 2) AS
        SELECT i AS id, blob,
               blob * 1e6 + 1e5 * random() AS income,
               1e-6 * (blob % 2 + random() / 10) + (i > {N_ROWS - N_RARE})::int * 1e-3 AS rate,
               (ARRAY['west', 'east', 'south', 'north'])[blob + 1] AS region,
               CASE WHEN i > {N_ROWS // 2} THEN ARRAY[blob, random()] END AS late
        FROM generate_series(1, {N_ROWS}) i, LATERAL (SELECT (i - 1) * 4 / {N_ROWS} AS blob) b;
        ANALYZE sorted""")
    return module_database


@pytest.fixture
def serial(tables):
    with tables.connect() as conn:
        conn.execute("SET work_mem = '256kB'; SET max_parallel_workers_per_gather = 0")
        conn.execute("SET jit = off")  # LLVM would count as our memory
        yield conn


@pytest.fixture(params=["serial", "parallel"])
def any_plan(request, serial):
    if request.param == "parallel":
        go_parallel(serial)
    return serial


def go_parallel(conn):
    conn.execute("""SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
                    SET parallel_tuple_cost = 0; SET parallel_leader_participation = off""")


def value(conn, query, *params):
    return conn.execute(query, params or None).fetchone()[0]


def plan_of(conn, query):
    return "\n".join(row[0] for row in conn.execute(f"EXPLAIN (ANALYZE, TIMING off) {query}"))


def aggregate(columns, k):
    return f"SELECT kmeans.fit_agg(f, {k}, %s) FROM sorted, LATERAL (SELECT {columns}) f"


def clusters(conn, query, options):
    centers = f"SELECT size, center FROM kmeans.centers(({query})) ORDER BY cluster_id"
    return conn.execute(centers, [Jsonb(options)]).fetchall()


def test_the_planner_goes_parallel_at_default_costs(tables):
    plan = plan_of(tables.connect(), "SELECT kmeans.fit_agg(ROW(income, rate), 4) FROM sorted")
    assert "Partial Aggregate" in plan
    assert "Workers Launched: 2" in plan


def test_sorted_rows_keep_a_rare_cluster_and_match_fit(any_plan):
    query = aggregate("income, rate, region", 5)
    sizes = [size for size, _ in clusters(any_plan, query, {})]
    assert sizes[:4] == pytest.approx([N_ROWS / 4] * 4, rel=0.05)
    assert sizes[4] == N_RARE
    assert sum(sizes) == N_ROWS

    # Scored in fixed units, as the two models' scales differ a little.
    spread = """SELECT sum(spread) FROM (
                    SELECT count(*) * (var_pop(income / 1e6) + var_pop(rate / 1e-6)) AS spread
                    FROM sorted s GROUP BY kmeans.predict(({}), s)) t"""
    exact = "SELECT kmeans.fit('sorted', 5, '{income,rate,region}')"
    assert value(any_plan, spread.format(query), Jsonb({})) <= 1.02 * value(
        any_plan, spread.format(exact)
    )


def test_categories_and_widths_learnt_late_line_up(any_plan):
    found = clusters(any_plan, aggregate("late, region", 4), {"missing": "impute", "scale": "none"})
    # The array's two columns, then east, north, south and west.
    centers = sorted((center for _, center in found), key=lambda c: c[2:].index(max(c[2:])))
    assert centers == [
        pytest.approx([2.5, 0.5, 1, 0, 0, 0], abs=0.05),
        pytest.approx([3.0, 0.5, 0, 1, 0, 0], abs=0.05),
        pytest.approx([2.0, 0.5, 0, 0, 1, 0], abs=0.05),
        pytest.approx([2.5, 0.5, 0, 0, 0, 1], abs=0.05),
    ]


@pytest.mark.parametrize(
    "options",
    [{"algorithm": name} for name in ("minibatch", "medoids", "fuzzy", "kernel", "spectral")]
    + [{"metric": "manhattan"}, {"metric": "huber"}, {"trim": 0.01}, {"pca": 2}]
    + [{"algorithm": "lloyd"}, {"scale": "robust"}, {"transform": {"income": "sqrt"}}],
    ids=str,
)
def test_a_sample_serves_every_variant(serial, options):
    found = clusters(serial, aggregate("income, blob, region", 4), options)
    assert [size for size, _ in found] == pytest.approx([N_ROWS / 4] * 4, rel=0.06)
    assert sorted(center[1] for _, center in found) == pytest.approx([0, 1, 2, 3], abs=0.05)


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_a_sample_serves_the_sphere(any_plan, metric):
    columns = "179.9 - 359.8 * (blob %% 2) AS x, 60 * (2 * (blob / 2) - 1) + income / 1e7 AS y"
    k = 4 if metric == "cosine" else 2
    found = clusters(any_plan, aggregate(columns, k), {"metric": metric})
    assert [size for size, _ in found] == pytest.approx([N_ROWS / k] * k, rel=0.06)


def test_few_distinct_rows_stay_exact(any_plan):
    query = """SELECT center[1], size, inertia FROM kmeans.centers((
                   SELECT kmeans.fit_agg((id % 2 * 1.25 + id / 2 % 2 * 100)::real, 2)
                   FROM sorted, generate_series(1, 20) WHERE id <= 100000))
               ORDER BY 1"""
    assert any_plan.execute(query).fetchall() == [
        pytest.approx((center, 1_000_000, 781250 / 2), rel=1e-12) for center in (0.625, 100.625)
    ]


def test_a_serial_sample_repeats(serial):
    query = aggregate("income, rate", 7)
    assert value(serial, query, Jsonb({})) == value(serial, query, Jsonb({}))


def test_parallel_groups_in_memory_are_exact(serial):
    query = """SELECT kmeans.fit_agg(f, 1, NULL, 2) AS model, avg(income) FILTER (WHERE ok) AS mean,
                      count(*) FILTER (WHERE NOT ok) AS n_skipped
               FROM sorted, LATERAL (SELECT id % 7 > 0 AS ok) o,
                    LATERAL (SELECT CASE WHEN ok THEN income END AS x, region) f
               GROUP BY blob"""
    go_parallel(serial)
    serial.execute("SET work_mem = '64MB'")
    assert re.search("Partial .*Aggregate", plan_of(serial, query))
    notices = []
    serial.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    rows = serial.execute(f"""SELECT center[1], mean, size, weight, n_skipped
                              FROM ({query}) t, kmeans.centers(model)""").fetchall()
    assert len(rows) == 4
    for center, mean, size, weight, n_skipped in rows:
        assert center == pytest.approx(mean, rel=1e-12)
        assert (size, weight) == (N_ROWS / 4 - n_skipped, 2 * size)
        assert any(str(n_skipped) in notice for notice in notices)


LABELS = """SELECT id, f, kmeans.cluster(f, 4) OVER (ORDER BY id) AS label
            FROM sorted, LATERAL (SELECT nullif(id % 1000, 0) * 0 + income AS x, region) f"""


def test_a_spilled_partition_agrees_with_fit(serial):
    source = f"SELECT (f).* FROM ({LABELS}) t"
    model = value(serial, "SELECT kmeans.fit(%s, 4)", source)
    counts = f"""SELECT count(label),
                        count(*) FILTER (WHERE label IS DISTINCT FROM kmeans.predict(
                            '{model}'::kmeans.model, f))
                 FROM ({LABELS}) t"""
    assert serial.execute(counts).fetchone() == (N_ROWS - N_ROWS // 1000, 0)


def test_a_window_that_stops_early_leaves_no_file(serial):
    def n_files():
        return value(serial, "SELECT count(*) FROM pg_ls_tmpdir()")

    warnings = []
    serial.execute("SET client_min_messages = warning")
    serial.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    serial.execute(f"{LABELS} LIMIT 1")
    with pytest.raises(psycopg.errors.DivisionByZero):
        serial.execute(f"SELECT label / (id - 20001) FROM ({LABELS}) t")

    with serial.transaction():
        serial.execute(f"DECLARE c CURSOR FOR SELECT label / (id - 20001) FROM ({LABELS}) t")
        serial.execute("FETCH 1 FROM c")
        assert n_files() > 0
        with pytest.raises(psycopg.errors.DivisionByZero), serial.transaction():
            serial.execute("FETCH ALL FROM c")
    assert (n_files(), warnings) == (0, [])


def growth_in_megabytes(conn, query):
    """How far the query raises the backend's peak memory."""

    def peak():
        status = Path(f"/proc/{conn.info.backend_pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    before = peak()
    conn.execute(query)
    return peak() - before


WIDE = "ARRAY[sqrt(a), b, a * b, a + b, a - b, a % 3, b % 5, a % 7]"
needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")


@needs_proc
@pytest.mark.parametrize("sort", ["on", "off"])
def test_many_large_groups_stay_within_memory(serial, sort):
    serial.execute(f"SET work_mem = '4MB'; SET enable_sort = {sort}")
    query = f"""SELECT kmeans.fit_agg({WIDE}, 2, '{{"effort": "low"}}') IS NULL
                FROM generate_series(1, 40000) a, generate_series(1, 40) b GROUP BY b"""
    # The rows take 100 MB.
    assert growth_in_megabytes(serial, query) < 64


@needs_proc
def test_rows_that_widen_late_stay_within_memory(serial):
    serial.execute("SET work_mem = '4MB'")
    query = """SELECT kmeans.fit_agg(f, 2, '{"missing": "impute"}')
               FROM generate_series(1, 100000) i,
                    LATERAL (SELECT i, CASE i WHEN 100000 THEN array_fill(1, '{300}') END v) f"""
    # The widened rows take 120 MB.
    assert growth_in_megabytes(serial, query) < 40


@needs_proc
def test_a_large_partition_stays_within_memory(serial):
    query = f"""SELECT max(label)
                FROM (SELECT kmeans.cluster({WIDE}, 2, '{{"effort": "low"}}') OVER () AS label
                      FROM generate_series(1, 40000) a, generate_series(1, 20) b) t"""
    # The rows take 50 MB.
    assert growth_in_megabytes(serial, query) < 24


@pytest.mark.parametrize("ending", ["CLOSE labels", "ROLLBACK TO before", "SELECT 1 / 0", "COMMIT"])
def test_cluster_keeps_labels_in_temp_tablespaces_until_the_query_ends(conn, ending):
    notices = []
    conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    conn.execute("SET allow_in_place_tablespaces = on")
    conn.execute("CREATE TABLESPACE scratch LOCATION ''")
    default_files = "SELECT count(*) FROM pg_ls_tmpdir()"
    sizes = "SELECT size FROM pg_tablespace t, pg_ls_tmpdir(t.oid) WHERE spcname = 'scratch'"
    try:
        conn.execute("""
            SET temp_tablespaces = scratch; SET work_mem = '64kB'; BEGIN; SAVEPOINT before;
            DECLARE labels CURSOR FOR
            SELECT kmeans.cluster(i, 2) OVER () FROM generate_series(1, 100000) i;
            FETCH labels""")
        assert conn.execute(default_files).fetchone() == (0,)
        assert conn.execute(sizes).fetchall()
        with contextlib.suppress(psycopg.errors.DivisionByZero):
            conn.execute(ending)
    finally:
        conn.rollback()
        left = conn.execute(sizes).fetchall()
        conn.execute("DROP TABLESPACE scratch")
    assert (left, notices) == ([], [])


@pytest.mark.parametrize(
    ("point", "rest"),
    [
        ("ARRAY[income, rate]", ""),
        ("ARRAY[income::real, nullif(blob, id % 50)]", ", '{}', nullif(id % 5, 3)"),
        ("ARRAY[blob, nullif(id % 7, 0)]", """, '{"missing": "impute"}'"""),
        ("ARRAY[blob, id % 2]::float8[]", """, '{"metric": "cosine"}'"""),
        ("ARRAY[blob, (SELECT id % 3)]", ""),
    ],
)
def test_an_array_that_is_never_built_gives_the_same_model(serial, point, rest):
    """A second aggregate keeps fit_agg from fetching its own rows."""
    call = f"kmeans.fit_agg({point}, 3{rest})::text"
    fetched = value(serial, f"SELECT {call} FROM sorted")
    assert fetched == value(serial, f"SELECT {call}, count(*) FROM sorted")


def test_fetching_rows_counts_each_once_in_every_rescan(any_plan):
    size = (
        "SELECT sum(size) FROM kmeans.centers((SELECT kmeans.fit_agg(ARRAY[income, rate], 2) {}))"
    )
    assert value(any_plan, size.format("FROM sorted")) == N_ROWS
    limits = [300, 255, 256, 257, 1000]
    rescans = f"SELECT array_agg(({size.format('FROM sorted WHERE id <= n')})) FROM unnest(%s) n"
    assert value(any_plan, rescans, limits) == limits


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("ARRAY[income, rate], 2 + (id > 5000)::int", psycopg.errors.InvalidParameterValue),
        ("ARRAY[income, rate], 2, '{}', 5000 - id", psycopg.errors.InvalidParameterValue),
        ("ARRAY[income, (id / 5000) * 1e200], 2", psycopg.errors.NumericValueOutOfRange),
    ],
)
def test_fetched_rows_are_checked_like_any(serial, arguments, error):
    with pytest.raises(error):
        serial.execute(f"SELECT kmeans.fit_agg({arguments}) FROM sorted")
