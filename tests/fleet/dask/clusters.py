"""Real clusters on loopback."""

from contextlib import contextmanager

from distributed import Client, LocalCluster

from tests.fleet.rig import eventually


def _warm_up():
    import tests.fleet.rig  # noqa: F401


@contextmanager
def local_client(workers=2, threads=1, **options):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(_warm_up)
        yield client


def starts(marks):
    """By host, the process of each time that it started."""
    found = {}
    for mark in marks.all():
        if mark.startswith("start-"):
            _, host, pid, _ = mark.split("-")
            found.setdefault(host, []).append(int(pid))
    return found


def wait_until_idle(client):
    def busy(dask_worker):
        return dask_worker.state.executing_count

    eventually(lambda: not any(client.run(busy, on_error="ignore").values()))
