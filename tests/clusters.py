"""A real Dask cluster on this machine, for tests."""

import logging
from contextlib import contextmanager

import pytest

distributed = pytest.importorskip("distributed")


@contextmanager
def local_cluster():
    """A client of two worker processes. It is not the default, so other tests don't see it."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    # Without this, the scheduler's health pages would take port 8787.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
