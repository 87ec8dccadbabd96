"""`run`, `validate` and `graph`."""

import csv
import json
import signal
import subprocess
import sys

import pytest

from hostloom import Lab

JOB = """
from hostloom import ByHost, verdict

def inverse(number: int, password: str) -> float:
    print("chatter")
    if not number:
        raise OSError(f"no way in with {password}")
    return 1 / number

def total(inverse: ByHost[float]) -> float:
    return sum(inverse.values())

@verdict
def large(inverse: float, least: float = 0.9) -> bool | str:
    return inverse >= least or "small"
"""
RUN = ("run", "job.py", "-i", "hosts.yaml")


@pytest.fixture(autouse=True)
def files(hostloom):
    hostloom.write("job.py", JOB)
    hostloom.hosts(3)


def test_a_table_names_failures_and_findings_with_the_users_frames_only(hostloom):
    table = hostloom(*RUN, status=1)
    assert "no way in with ********" in table
    assert 'job.py", line 6, in inverse' in table
    assert table.count("File ") == 1
    assert "3 hosts: 1 ok, 1 with findings, 1 failed" in table


def test_json_is_alone_on_standard_output(hostloom):
    result = json.loads(hostloom(*RUN, "--format", "json", status=1))
    assert result["outputs"] == {"large": {"h1": True, "h2": False}, "total": 1.5}
    assert result["failures"] == {
        "h0": {"status": "failed", "node": "inverse", "error": "OSError: no way in with ********"}
    }
    assert result["findings"] == [{"node": "large", "host": "h2", "reason": "small"}]
    assert (result["ok"], result["withheld"]) == (False, {})
    assert "chatter" in hostloom.err


def test_json_lines_csv_and_reports_tell_the_same(hostloom):
    reports = ["--report", "a.html", "--report", "a.xml", "--report", "a.json"]
    *hosts, ending = map(
        json.loads, hostloom(*RUN, "--format=jsonl", *reports, status=1).splitlines()
    )
    rows = csv.DictReader(hostloom(*RUN, "--format=csv", status=1).splitlines())
    expected = {"h0": "failed", "h1": "ok", "h2": "finding"}
    assert {line["host"]: line["status"] for line in hosts} == expected
    assert {row["host"]: row["status"] for row in rows} == expected
    assert ending["outputs"] == {"total": 1.5}
    for name in reports[1::2]:
        text = (hostloom.folder / name).read_text()
        assert "no way in with" in text
        assert "hunter2" not in text


def test_inputs_overrides_and_a_selection_make_it_pass(hostloom):
    hostloom(*RUN, "--limit", "h[12]", "--input", "least=0.5")
    hostloom(*RUN, "--where", "number=1")
    hostloom(*RUN, "--override", "inverse=1")


def test_without_hosts_it_runs_a_plain_graph_beside_its_helpers(hostloom):
    hostloom.write("shapes.py", "SIDES = 4")
    hostloom.write(
        "select.py",
        """
        from datetime import date
        from hostloom import config
        from shapes import SIDES

        @config.when(metric=True)
        async def fence__metric(lengths: list[float], day: date) -> str:
            return f"{sum(lengths) * SIDES} m on a {day:%A}"
        """,
    )
    inputs = ["--input", "lengths=[1, 2]", "--input", "day=2024-03-01", "--set", "metric=true"]
    result = json.loads(hostloom("run", "select.py", *inputs, "--format", "json"))
    assert result["outputs"] == {"fence": "12.0 m on a Friday"}


def test_set_gives_an_input_and_refuses_a_misspelled_config_key(hostloom):
    hostloom(*RUN, "--limit", "h[12]", "--set", "least=0.5")
    variant = "@config.when(role='web')\ndef port__web() -> int:\n    return 80"
    hostloom.write("job.py", f"from hostloom import config\n{variant}")
    assert "(did you mean 'role'?)" in hostloom(*RUN, "--set", "rol=web", status=2)


@pytest.mark.parametrize("flags", [(), ("--processes", "1")])
def test_a_file_in_a_package_loads_as_part_of_it(hostloom, flags):
    hostloom.write("site/ops/__init__.py", "BASE = 10")
    hostloom.write("site/ops/audits/__init__.py", "")
    hostloom.write("site/ops/audits/steps.py", "STEP = 2")
    hostloom.write(
        "site/ops/audits/job.py",
        """
        from .. import BASE

        def label(number: int) -> str:
            from .steps import STEP
            return f"{__name__} {BASE + STEP * number}"
        """,
    )
    result = hostloom("run", "site/ops/audits/job.py", *RUN[2:], "--format=json", *flags)
    assert json.loads(result)["outputs"]["label"]["h2"] == "ops.audits.job 14"


def test_a_package_named_as_one_of_pythons_still_runs_its_file(hostloom):
    hostloom.write("json/__init__.py", "")
    hostloom.write("json/job.py", "def answer() -> int:\n    return 42")
    assert "answer  42" in hostloom("run", "json/job.py")


def test_a_job_that_needs_hosts_says_how_to_give_them(hostloom):
    hostloom.write("job.py", "from hostloom import Ssh\ndef up(ssh: Ssh) -> None: ...")
    for command in ("run", "validate"):
        assert "give -i PATH, -H NAMES, -c FILE or --lab N" in hostloom(command, "job.py", status=2)


@pytest.mark.parametrize(
    "given", [RUN[2:], ("--input", "password=hunter2"), ("--set", "password=hunter2")]
)
def test_what_nodes_print_or_log_is_masked(hostloom, given):
    hostloom.write(
        "job.py",
        """
        import logging, sys
        logging.basicConfig()

        def chatty(password: str) -> None:
            print(f"printed {password}")
            sys.stderr.writelines(["written ", password])
            sys.stdout.buffer.write(b"encoded " + password.encode())
            logging.warning("logged %s", password)
        """,
    )
    hostloom("run", "job.py", *given)
    for how in ("printed", "written", "encoded", "logged"):
        assert f"{how} ********" in hostloom.err
    assert "hunter2" not in hostloom.err


def test_a_shared_failure_is_reported_and_exits_with_1(hostloom):
    hostloom.write("plain.py", "def ratio(n: int) -> float:\n    return 1 / n")
    assert "in ratio  ZeroDivisionError" in hostloom("run", "plain.py", "--input", "n=0", status=1)


def test_a_plain_graphs_async_nodes_run_together_and_under_the_timeout(hostloom):
    hostloom.write(
        "plain.py",
        """
        import asyncio
        BOTH = asyncio.Barrier(2)
        async def left() -> int: return await BOTH.wait()
        async def right() -> int: return await BOTH.wait()
        """,
    )
    hostloom("run", "plain.py", "--timeout", "60")
    assert "timed out" in hostloom("run", "plain.py", "left", "--timeout", "0.2", status=1)


def test_a_cache_folder_spares_the_second_run(hostloom):
    hostloom.write("plain.py", "def slow(n: int) -> int:\n    print('ran')\n    return n")
    for ran in (True, False):
        assert "slow  4" in hostloom("run", "plain.py", "--input", "n=4", "--cache", "kept")
        assert ("ran" in hostloom.err) is ran


def test_a_config_file_gives_the_hosts_and_the_deadlines(hostloom):
    hostloom.write(
        "nap.py", "import asyncio\nasync def nap(name: str) -> None:\n  await asyncio.sleep(60)"
    )
    hostloom.write(
        "config.yaml",
        """
        inventory: {options: {host_file: hosts.yaml}}
        runner: {plugin: threaded, options: {per_host_timeout: 0.1}}
        """,
    )
    assert "3 timed out" in hostloom("run", "nap.py", "-c", "config.yaml", status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["jb.py"], "jb.py: no such file (did you mean 'job.py'?)"),
        (["syntax.py"], 'syntax.py", line 2'),
        (["imports.py"], "No module named 'no_such_module'"),
        (["untyped.py"], "untyped.py"),
        (["job.py", "totl"], "(did you mean 'total'?)"),
        (["job.py", "--input", "least=hunter2"], "--input least: expected float"),
        (["job.py", "--input", "hunter2"], "--input takes NAME=VALUE"),
        (["job.py", "--input", "lest=1"], "(did you mean 'least'?)"),
        (["job.py", "--set", "lest=1"], "no node reads it (did you mean 'least'?)"),
        (["job.py", "--where", "numbr=1"], "'number'"),
        (["job.py", "--limit", ""], "limit"),
        (["job.py", "--report", "out.pdf"], "must end in"),
        (["job.py", "--report", "no/out.html"], "there is no folder"),
        (["job.py", "--lab", "2"], "only one of"),
        (["job.py", "-i", "hosts.yaml"], "give it once"),
        (["job.py", "--batches", "1"], "need --apply"),
        (["job.py", "--apply", "--batches", "some"], "a count or a percentage"),
    ],
)
def test_bad_input_is_refused_in_a_few_lines(hostloom, words, message):
    hostloom.write("syntax.py", "x = 1\ndef broken(:\n")
    hostloom.write("imports.py", "import no_such_module")
    hostloom.write("untyped.py", "def untyped(number): ...")
    refusal = hostloom("run", *words, "-i", "hosts.yaml", status=2)
    assert message in refusal
    assert len(refusal.splitlines()) <= 6
    assert not any(text in refusal for text in ("hunter2", "chatter", "hostloom/cli"))
    assert hostloom.out == ""


def test_wrong_host_data_points_at_its_file_and_nothing_connects(hostloom):
    source = (
        "from hostloom import Ssh\ndef up(ssh: Ssh, site: int) -> str:\n    return ssh.run('id')"
    )
    hostloom.write("up.py", source)
    with Lab(2) as lab:
        lab.write_inventory(hostloom.folder / "lab")
        for command in ("run", "validate"):
            assert "hosts.yaml" in hostloom(command, "up.py", "-i", "lab", status=2)
        assert [host.logins for host in lab.hosts.values()] == [0, 0]


def test_validate_runs_nothing(hostloom):
    assert hostloom("validate", *RUN[1:]) == "job.py is ready to run on 3 hosts.\n"
    assert hostloom.err == ""


@pytest.mark.parametrize(
    ("format", "start"), [("mermaid", "flow"), ("dot", "digraph"), ("svg", "<svg")]
)
def test_a_drawing_shows_scopes_and_stages(hostloom, format, start):
    drawing = hostloom("graph", *RUN[1:], "--format", format)
    assert drawing.startswith(start)
    assert "stage 1, per host" in drawing


WAITING = """
import asyncio, os, sys, time

{kind} first(name: str) -> str:
    print("inside", file=sys.stderr, flush=True)
    while not os.path.exists("release"):
        {sleep}(0.01)
    return name
"""
KINDS = [
    {"kind": "def", "sleep": "time.sleep"},
    {"kind": "async def", "sleep": "await asyncio.sleep"},
]


def interrupt(process, answer, number=signal.SIGINT):
    process.send_signal(number)
    assert any(answer in line for line in process.stderr)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("signals", "running"),
    [([signal.SIGINT], None), ([signal.SIGTERM], None), ([signal.SIGINT] * 2, "cancelled")],
)
def test_one_interrupt_drains_two_cancel_and_every_host_is_reported(
    hostloom, kind, signals, running
):
    hostloom.write("job.py", WAITING.format(**kind))
    with hostloom.start(*RUN, "--workers", "1", "--format", "json") as process:
        assert any("inside" in line for line in process.stderr)
        for number, answer in zip(signals, ["no more hosts", "Cancelling"], strict=False):
            interrupt(process, answer, number)
        if running is None:
            (hostloom.folder / "release").touch()
        result = json.loads(process.stdout.read())
    found = [result["failures"].get(f"h{number}", {}).get("status") for number in range(3)]
    assert (process.returncode, found) == (130, [running, "not_started", "not_started"])


def test_a_reader_that_leaves_stops_no_host(hostloom):
    hostloom.write("job.py", "def mark(name: str) -> None:\n    open(name, 'w').close()")
    with hostloom.start(*RUN, "--format", "jsonl") as process:
        process.stdout.close()
        assert "Error" not in process.stderr.read()
    assert (process.returncode, len(list(hostloom.folder.glob("h?")))) == (0, 3)


def test_help_loads_no_layer():
    def loaded(code):
        report = "import sys, atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
        done = subprocess.run([sys.executable, "-c", f"{report}\n{code}"], capture_output=True)
        return set(done.stderr.decode().split())

    for_help = loaded("from hostloom.cli import main; main(['--help'])")
    assert "click" in for_help
    assert not for_help & {"hostloom.graph", "hostloom.fleet", "asyncio", "rich"}


def test_what_a_node_prints_in_another_process_is_masked(hostloom):
    hostloom.write("job.py", "def tell(password: str) -> None:\n    print(f'told {password}')")
    hostloom(*RUN, "--processes", "1")
    assert "told ********" in hostloom.err
    assert "hunter2" not in hostloom.err


def test_a_csv_is_utf_8_whatever_the_locale(hostloom, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    hostloom.write("job.py", "def city(name: str) -> str:\n    return 'Z\\xfcrich'")
    with hostloom.start(*RUN, "--format", "csv") as process:
        assert "h0,ok,Zürich".encode() in process.stdout.buffer.read()


def test_per_host_bounds_how_many_of_a_hosts_nodes_overlap(hostloom):
    hostloom.write(
        "job.py",
        """
        import asyncio
        from hostloom import Ssh
        BOTH = asyncio.Barrier(2)
        async def left(ssh: Ssh) -> int: return await BOTH.wait()
        async def right(ssh: Ssh) -> int: return await BOTH.wait()
        """,
    )
    flags = ("run", "job.py", "--lab", "1", "--per-host")
    hostloom(*flags, "2")
    assert "timed out" in hostloom(*flags, "1", "--host-timeout", "0.5", status=1)


def test_validate_prints_the_order_of_changes(hostloom):
    marked = (f"@changes\ndef {name}(name: str) -> None: ...\n" for name in ("stop", "migrate"))
    hostloom.write("job.py", "from hostloom import changes\n" + "".join(marked))
    assert "order: stop, migrate" in hostloom("validate", *RUN[1:])
