"""X as a Dask array on a real cluster of two worker processes."""

import pickle

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from problems import assert_same_fit, draw

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.designs.distributed import Distributed

problem = draw("poisson", n=2000, p=1500)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def X(client, tmp_path):
    chunks = []
    for i, rows in enumerate(np.split(problem.X, 4)):
        np.save(file := tmp_path / f"{i}.npy", rows)
        chunks.append(da.from_delayed(dask.delayed(np.load)(file), rows.shape, rows.dtype))
    return da.concatenate(chunks).persist()


def test_the_answer_is_the_in_memory_one_and_x_is_never_gathered(client, X, monkeypatch):
    received, gather = [], client.gather

    def counting(*arguments, **options):
        results = gather(*arguments, **options)
        received.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", counting)
    assert_same_fit(
        l20.fit(X, problem.Y, families.poisson), l20.fit(problem.X, problem.Y, families.poisson)
    )
    assert 0 < sum(received) < problem.X.nbytes / 10


def test_folds_run_on_the_cluster(client):
    data = problem.X[:300, :200], problem.Y[:300], families.poisson
    with joblib.parallel_config(backend="dask"):
        there = l20.cross_validate(*data, k_max=3, n_jobs=2)
    np.testing.assert_array_equal(there.scores, l20.cross_validate(*data, k_max=3).scores)


def test_losing_a_worker_mid_fit_changes_nothing(client, X, monkeypatch):
    scan, passes = Distributed.scan, []

    def faulty(self, *arguments):
        passes.append(1)
        if len(passes) == 2:
            holders = client.has_what()
            client.restart_workers([max(holders, key=lambda worker: len(holders[worker]))])
        return scan(self, *arguments)

    monkeypatch.setattr(Distributed, "scan", faulty)
    fit = l20.fit(X, problem.Y, families.poisson, k=3)
    assert len(passes) >= 2
    assert_same_fit(fit, l20.fit(problem.X, problem.Y, families.poisson, k=3))
