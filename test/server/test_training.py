"""train against scikit-learn, and within its memory."""

import json

import numpy as np
import pytest
from sklearn.cluster import KMeans


@pytest.mark.parametrize(("dims", "k", "passes"), [(2, 7, 300), (5, 20, 3), (70, 9, 300)])
def test_lloyd_gives_scikit_learns_centres_and_labels(conn, dims, k, passes):
    rows = np.random.default_rng(dims).normal(size=(2000, dims))
    conn.execute("CREATE TABLE t (id integer, v float8[])")
    with conn.cursor().copy("COPY t FROM STDIN") as copy:
        for row in enumerate(rows.tolist()):
            copy.write_row(row)
    options = {
        "algorithm": "lloyd",
        "init_centers": rows[:k].tolist(),
        "max_iter": passes,
        "tol": 0,
    }
    train = "SELECT inertia FROM kmeans.train('m', 't', %s, '{v}', %s)"
    ((inertia,),) = conn.execute(train, [k, json.dumps(options)])

    expected = KMeans(k, init=rows[:k], max_iter=passes, tol=0).fit(rows)
    query = "SELECT kmeans.center('m', kmeans.predict('m', v)) FROM t ORDER BY id"
    centers = [center for (center,) in conn.execute(query)]
    np.testing.assert_allclose(centers, expected.cluster_centers_[expected.labels_], atol=1e-12)
    assert inertia == pytest.approx(expected.inertia_, rel=1e-12)


def test_a_spilled_retraining_gives_the_same_versions(conn):
    conn.execute("""
        CREATE TABLE t AS
        SELECT i % 5 + sin(i) a, sin(2 * i) b, i % 2 + sin(3 * i) c, sin(5 * i) d
        FROM generate_series(1, 350000) i""")
    for name, memory, threads in [("held", "256MB", 1), ("spilled", "1MB", 2)]:
        conn.execute(f"SET maintenance_work_mem = '{memory}'; SET kmeans.max_threads = {threads}")
        conn.execute(
            "SELECT kmeans.train(%s, 't', k, '{a,b,c,d}') FROM unnest('{5,8}'::int[]) k", [name]
        )
        conn.execute("SELECT kmeans.update(%s, 't')", [name])
    same = "SELECT h.model::text = s.model::text FROM held h JOIN spilled s USING (version)"
    assert conn.execute(same).fetchall() == [(True,)] * 3
