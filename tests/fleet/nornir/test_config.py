"""`config.yaml`, its variables, and the fleet that `InitNornir` makes of them."""

import logging
import os

import pytest

from hostloom.fleet import (
    AsyncioRunner,
    Config,
    ConflictingConfigurationWarning,
    InitNornir,
    RunnersPluginRegister,
    RunOptions,
    SerialRunner,
    ThreadedRunner,
)
from hostloom.inventory import (
    InventoryPluginRegister,
    PluginNotRegistered,
    TransformFunctionRegister,
)
from tests.fleet.rig import inventory_of

CONFIG = """\
# Zürich
runner:
  plugin: asyncio
  options:
    num_workers: 7
    per_host_timeout: 2.5
    timeout: 60
core:
  raise_on_error: true
user_defined:
  country: NO
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("NORNIR_")]:
        monkeypatch.delenv(name)
    (tmp_path / "hosts.yaml").write_text("r1:\n  hostname: 127.0.0.1\n")
    return tmp_path


def from_text(text, encoding="utf-8", **sections):
    with open("config.yaml", "w", encoding=encoding, newline="") as file:
        file.write(text)
    return InitNornir("config.yaml", **sections)


def test_without_settings_it_reads_hosts_yaml_and_writes_no_log(folder):
    fleet = InitNornir()
    assert (list(fleet.inventory.hosts), type(fleet.runner)) == (["r1"], ThreadedRunner)
    assert fleet.run(lambda task: 1 / 0).failed
    assert [path.name for path in folder.iterdir()] == ["hosts.yaml"]


def test_a_file_sets_the_runner_and_its_deadlines():
    fleet = from_text(CONFIG, dry_run=True)
    assert (type(fleet.runner), fleet.runner.num_workers) == (AsyncioRunner, 7)
    assert fleet.runner.run_options == RunOptions(per_host_timeout=2.5, timeout=60)
    assert (fleet.config.core.raise_on_error, fleet.data.dry_run) == (True, True)
    assert fleet.config.user_defined == {"country": "NO"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(CONFIG.replace("\n", "\r\n"), "utf-8-sig"), (CONFIG, "utf-16"), (f"---\n{CONFIG}", "utf-8")],
)
def test_a_file_saved_another_way_reads_the_same(text, encoding):
    assert from_text(text, encoding).config.dict() == from_text(CONFIG).config.dict()


def test_a_quoted_number_is_a_number():
    runner = from_text("runner: {options: {num_workers: '7', timeout: '1.5'}}").runner
    assert (runner.num_workers, runner.run_options.timeout) == (7, 1.5)


@pytest.mark.parametrize("text", ["", "---\n", "# nothing yet\n", "runner:\ncore:\n"])
def test_an_empty_file_or_section_gives_the_defaults(text):
    assert from_text(text).config.dict() == Config().dict()


def test_an_argument_beats_the_file_which_beats_a_variable(monkeypatch):
    monkeypatch.setenv("NORNIR_RUNNER_PLUGIN", "serial")
    monkeypatch.setenv("NORNIR_RUNNER_OPTIONS", "{'timeout': 5}")
    runner = InitNornir().runner
    assert (type(runner), runner.run_options.timeout) == (SerialRunner, 5)
    assert type(from_text(CONFIG).runner) is AsyncioRunner
    runner = from_text(CONFIG, runner={"plugin": "threaded"}).runner
    assert (type(runner), runner.num_workers) == (ThreadedRunner, 7)


@pytest.mark.parametrize(
    ("text", "value"), [("TRUE", True), ("Yes", True), ("1", True), ("False", False), ("", False)]
)
def test_a_variable_may_spell_a_truth_in_any_case(monkeypatch, text, value):
    monkeypatch.setenv("NORNIR_CORE_RAISE_ON_ERROR", text)
    assert Config().core.raise_on_error is value


def test_a_variable_may_hold_json(monkeypatch):
    monkeypatch.setenv("NORNIR_INVENTORY_OPTIONS", '{"verify": false, "token": null}')
    assert Config().inventory.options == {"verify": False, "token": None}


@pytest.mark.parametrize("name", ["NORNIR_CORE_RAISE_ON_ERROR", "NORNIR_INVENTORY_OPTIONS"])
def test_a_bad_variable_is_named_and_its_value_is_not(monkeypatch, name):
    monkeypatch.setenv(name, "{s3cret")
    with pytest.raises(ValueError, match=name) as raised:
        InitNornir()
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runnr: {plugin: serial}", r"config.yaml: unknown section 'runnr' .*'runner'"),
        ("runner: {plugins: serial}", r"unknown runner setting 'plugins' .*'plugin'"),
        ("runner: {num_workers: 5}", "there are plugin, options"),
        ("runner: serial", "section 'runner' must be a mapping"),
        ("- runner", "a mapping of sections"),
        ("core: {raise_on_error: maybe}", "core.raise_on_error must be true or false"),
        ("core: {}\ncore: {}", "core"),
        ("runner: {options: {num_worker: 5}}", r"runner.options .*'num_worker' .*'num_workers'"),
        ("runner: {options: {num_workers: many}}", "runner.options: num_workers is a whole number"),
        ("runner: {options: {timeout: 30s}}", "runner.options: timeout is a number of seconds"),
        ("inventory: {options: {hosts_file: h}}", r"inventory.options .*'host_file'"),
        ("inventory: {options: {host_file: absent.yaml}}", "absent.yaml"),
        ("logging: {level: loud}", "logging.level"),
    ],
)
def test_a_mistake_in_the_file_is_refused_by_name(text, message):
    with pytest.raises(ValueError, match=message):
        from_text(text)


def test_a_missing_file_is_named():
    with pytest.raises((OSError, ValueError), match=r"absent\.yaml"):
        InitNornir("absent.yaml")


def test_an_unknown_runner_gets_a_suggestion():
    with pytest.raises(PluginNotRegistered, match="threaded"):
        InitNornir(runner={"plugin": "threded"})


def test_registered_plugins_are_made_with_their_options():
    class Generated:
        def __init__(self, count):
            self.count = count

        def load(self):
            return inventory_of(self.count)

    class Mine(SerialRunner):
        pass

    def locate(host, site):
        host["site"] = site

    plugins = [
        (InventoryPluginRegister, "generated", Generated),
        (TransformFunctionRegister, "locate", locate),
        (RunnersPluginRegister, "mine", Mine),
    ]
    for register, name, plugin in plugins:
        register.register(name, plugin)
    try:
        fleet = InitNornir(
            runner={"plugin": "mine"},
            inventory={
                "plugin": "generated",
                "options": {"count": 2},
                "transform_function": "locate",
                "transform_function_options": {"site": "fra"},
            },
        )
    finally:
        for register, name, _ in plugins:
            register.deregister(name)
    assert type(fleet.runner) is Mine
    assert [host["site"] for host in fleet.inventory.hosts.values()] == ["fra", "fra"]


@pytest.fixture
def loggers():
    both = [logging.getLogger(name) for name in ("hostloom", "nornir")]
    yield
    for logger in both:
        for handler in logger.handlers[:]:
            logger.removeHandler(handler)
            handler.close()
        logger.propagate = True
        logger.setLevel(logging.NOTSET)


def test_a_configured_log_has_each_line_once(folder, loggers):
    with pytest.warns(ConflictingConfigurationWarning):  # pytest has set up logging too
        InitNornir(logging={"log_file": "runs.log"})
        fleet = InitNornir(logging={"log_file": "runs.log"})
    fleet.run(lambda task: 1 / 0, name="divide")
    text = (folder / "runs.log").read_text()
    assert text.count("Running task 'divide' on 1 hosts") == text.count("ZeroDivisionError") == 1


def test_logging_to_the_console_writes_no_file(folder, loggers, capsys):
    with pytest.warns(ConflictingConfigurationWarning):
        fleet = InitNornir(logging={"to_console": True})
    fleet.run(lambda task: 1 / 0)
    printed = capsys.readouterr()
    assert ("Running task" in printed.out, "ZeroDivisionError" in printed.err) == (True, True)
    assert [path.name for path in folder.iterdir()] == ["hosts.yaml"]


def test_disabled_logging_ignores_its_other_settings(folder):
    InitNornir(logging={"enabled": False, "log_file": "runs.log"})
    assert not (folder / "runs.log").exists()


def test_an_option_left_from_another_runner_names_the_runner_that_refuses_it():
    with pytest.raises(ValueError, match="'num_workers'; the plugin 'serial' takes per_host"):
        InitNornir(runner={"plugin": "serial", "options": {"num_workers": 5}})
