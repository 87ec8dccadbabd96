"""Credentials stay out of all that Dask logs or shows, and off links that others can read."""

import io
import logging
import pickle
import subprocess
import urllib.request

import pytest
from distributed import Client

from hostloom.fleet import DaskRunner, Fleet
from hostloom.fleet.dask import coordinator
from hostloom.fleet.dask.addresses import require_private
from tests.fleet.dask.clusters import local_client
from tests.fleet.rig import eventually, inventory_of

SECRET = "correct-horse"


class Tells:
    def __reduce__(self):
        return int, (SECRET,)  # which fails, quoting it


def log_everything(dask_worker):
    dask_worker.everything = io.StringIO()
    for name in ("distributed", "distributed.worker", "distributed.core", "hostloom"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.DEBUG)
        logger.handlers = [logging.StreamHandler(dask_worker.everything)]


def page(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/{path}") as answer:
        return answer.read().decode()


def test_no_credential_is_in_a_log_a_page_or_the_schedulers_state(marks, caplog, monkeypatch):
    def leaky(task, token):
        marks.add(task.host.name)
        eventually(lambda: "go" in marks)
        raise PermissionError(f"{task.host.password} and {token} were refused")

    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [caplog.handler])
    with local_client(workers=1, security=True) as client:
        assert client.scheduler.address.startswith("tls://")
        caplog.set_level(logging.DEBUG, "distributed")
        client.run(log_everything)
        scheduler = client.cluster.scheduler
        fleet = Fleet(inventory_of(1, password=SECRET), DaskRunner(client))
        handle = fleet.submit(leaky, token=SECRET)
        eventually(lambda: "h0" in marks)
        [(key, state)] = scheduler.tasks.items()
        pages = [f"info/task/{key}.html", f"info/call-stack/{key}.html", "info/main/logs.html"]
        shown = [page(scheduler.http_server.port, path) for path in pages]
        shown += [scheduler._to_dict(), pickle.dumps(state.run_spec)]
        marks.add("go")
        assert SECRET in str(handle.result()["h0"].exception)
        unloadable = fleet.run(leaky, token=Tells(), on_failed=True)
        assert SECRET in str(unloadable["h0"].exception)
        [worker_log] = client.run(lambda dask_worker: dask_worker.everything.getvalue()).values()
        shown += [worker_log, client.get_events(), client.get_scheduler_logs(), caplog.text]
    assert key in shown[0]
    assert "were refused" in worker_log
    assert "queue_put" in caplog.text
    assert [SECRET in str(each) for each in shown] == [False] * len(shown)


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1:8786",
        "tcp://localhost:1",
        "tcp://[::1]:1",
        "tls://dask.example:1",
        "inproc://a/1",
    ],
)
def test_loopback_and_tls_are_private(address):
    assert require_private(address, "scheduler") is None


@pytest.mark.parametrize(
    "address",
    ["192.0.2.1:8786", "tcp://0.0.0.0:1", "tcp://127.0.0.1.example:1", "ws://dask.example", ""],
)
def test_any_other_address_is_refused(address):
    with pytest.raises(ValueError, match="neither on loopback nor behind TLS"):
        require_private(address, "scheduler")


def test_a_cluster_with_an_exposed_worker_is_refused_before_any_host(client, marks, monkeypatch):
    monkeypatch.setattr(Client, "nthreads", lambda self: {"tcp://192.0.2.1:9": 1})
    with pytest.raises(ValueError, match=r"worker at tcp://192\.0\.2\.1:9"):
        Fleet(inventory_of(1), DaskRunner(client)).run(lambda task: marks.add("ran"))
    assert marks.all() == []


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ("scheduler", "tcp://192.0.2.1:9", "neither on loopback nor behind TLS"),
        ("versions", "hostloom 0.0.1 on Python 3.11", "has hostloom 0.0.1"),
    ],
)
def test_an_unfit_worker_that_joins_later_gets_no_hosts(
    client, marks, monkeypatch, field, value, why
):
    greet = coordinator.Coordinator._assign

    def as_if_from_it(self, shard, hello):
        setattr(hello, field, value)
        greet(self, shard, hello)

    monkeypatch.setattr(coordinator.Coordinator, "_assign", as_if_from_it)
    result = Fleet(inventory_of(2), DaskRunner(client)).run(lambda task: marks.add("ran"))
    assert [why in str(each.exception) for each in result.values()] == [True, True]
    assert marks.all() == []


def test_what_a_worker_prints_can_be_masked_and_sent_to_the_client(client, capsys):
    def chatty(task):
        print("own", task.host.password)
        subprocess.run(["echo", "child", task.host.password], check=True)

    runner, inventory = DaskRunner(client), inventory_of(1)
    runner.forward_output = lambda text: text.replace("own", "OWN")
    inventory.hosts["h0"].password = "correct-horse"
    assert not Fleet(inventory, runner).run(chatty).failed
    assert capsys.readouterr().err.splitlines() == ["OWN ********", "child ********"]
