"""Seeded faults in rollouts over real SSH, judged by what the lab's hosts themselves saw."""

import random
import threading

import pytest

from hostloom import (
    Apply,
    AsyncioRunner,
    DryRun,
    Fault,
    Fleet,
    Lab,
    OutsideChangeError,
    Reply,
    RunOptions,
    Ssh,
    ThreadedRunner,
    changes,
    read_journal,
    verdict,
)
from tests.job.rig import job_of, statuses

HOSTS = 16
# What goes wrong on a host that the rollout reaches, and the status that it must then have.
TRUTHS = {
    None: None,
    "refusing": "failed",
    "upgrade": "rolled_back",
    "check": "rolled_back",
    "check downgrade": "unknown",
    "dropping": "unknown",
    "hung": "unknown",
}


def downgrade(ssh: Ssh) -> None:
    ssh.run("downgrade")


@changes(undo=downgrade)
def upgrade(ssh: Ssh) -> None:
    ssh.run("upgrade")


@changes(undo=downgrade)
async def aupgrade(ssh: Ssh) -> None:
    await ssh.arun("upgrade")


@verdict
def checked(ssh: Ssh, upgrade: None) -> bool:
    return ssh.run("check", check=False).ok


@verdict
async def achecked(ssh: Ssh, aupgrade: None) -> bool:
    return (await ssh.arun("check", check=False)).ok


class Witness:
    """A host is down from its upgrade until its check passes."""

    def __init__(self, lab, troubles):
        self.troubles, self.down, self.both_down = troubles, set(), []
        self.upgraded = {}  # the latest host of each pair
        self.lock = threading.Lock()
        for command in ("upgrade", "check", "downgrade"):
            lab.answer(command, self.answer)
        for name, trouble in troubles.items():
            if trouble in ("refusing", "dropping", "hung"):
                lab.hosts[name].fault = Fault(trouble, on="upgrade")

    def answer(self, host, command):
        fails = command in (self.troubles[host.name] or "").split()
        with self.lock:
            if command == "upgrade":
                self.both_down += [host.name] if host.data["pair"] in self.down else []
                self.down.add(host.data["pair"])
                self.upgraded[host.data["pair"]] = host.name
            elif command == "check" and not fails and self.upgraded[host.data["pair"]] == host.name:
                self.down.discard(host.data["pair"])
        return Reply("", "", int(fails))


@pytest.fixture(params=["threaded", "asyncio"])
def make_job(request):
    def make(lab, workers):
        if request.param == "threaded":
            return job_of(Fleet(lab.inventory(), ThreadedRunner(workers)), upgrade, checked)
        return job_of(Fleet(lab.inventory(), AsyncioRunner(workers)), aupgrade, achecked)

    return make


@pytest.mark.parametrize("seed", range(3))
def test_a_rollout_keeps_its_promises_across_faults_and_resumes(make_job, tmp_path, seed):
    chance = random.Random(seed)
    with Lab(HOSTS) as lab:
        kinds = chance.choices(list(TRUTHS), weights=[24, 2, 2, 2, 2, 2, 1], k=HOSTS)
        troubles = dict(zip(lab.hosts, kinds, strict=True))
        witness, journal, reached = Witness(lab, troubles), tmp_path / "journal", set()
        make_job(lab, 4).execute(changes=DryRun())
        assert not any(host.commands for host in lab.hosts.values())
        for life in range(HOSTS):
            workers, budget = chance.choice([1, 1, 3, 8]), chance.randrange(3)
            spent = sum(bool(troubles[name]) for name in reached)
            apply = Apply(
                (1, chance.randint(2, 8)), spent + budget, "pair", journal, resume=life > 0
            )
            options = RunOptions(per_host_timeout=5)
            result = make_job(lab, workers).execute(changes=apply, run_options=options)

            upgrades = {name: host.commands.count("upgrade") for name, host in lab.hosts.items()}
            assert max(upgrades.values()) <= 1
            assert not witness.both_down
            earlier, reached = reached, {name for name, count in upgrades.items() if count}
            (recorded,) = read_journal(journal).changes.values()
            assert {name for name, state in recorded.items() if state != "skipped"} == reached

            # Only hosts that were already in flight can follow the one that spent the budget.
            now = [
                name for wave in result.waves for name in wave.hosts if name in reached - earlier
            ]
            spenders = [at for at, name in enumerate(now) if troubles[name]]
            if len(spenders) > budget:
                last = next(wave for wave in result.waves if now[spenders[budget]] in wave.hosts)
                allowed = {now[spenders[budget]]} if workers == 1 else set(last.hosts)
                assert set(now[spenders[budget] :]) <= allowed

            assert result.hosts == tuple(lab.hosts)
            for name in lab.hosts:
                status, trouble = statuses(result).get(name), troubles[name]
                if name in reached:
                    assert status == TRUTHS[trouble], (name, trouble)
                else:
                    assert status in ("not_started", "cancelled", TRUTHS[trouble] or "cancelled")
            if not result.stopped or result.stopped == "no host is left":
                break
        held = {lab.hosts[name].data["pair"] for name, trouble in troubles.items() if trouble}
        assert reached >= {
            name for name, host in lab.hosts.items() if host.data["pair"] not in held
        }


def test_a_file_is_put_only_inside_a_change(concurrent):
    def sneaky(ssh: Ssh) -> None:
        ssh.put(b"x", "/tmp/sneaky")

    @changes
    def honest(ssh: Ssh) -> None:
        ssh.put(b"x", "/tmp/honest")

    with Lab(1) as lab:
        job = job_of(Fleet(lab.inventory(), concurrent()), sneaky, honest)
        for mode in (DryRun(), Apply()):
            failure = job.execute(changes=mode).failures["host0001"]
            assert isinstance(failure.error, OutsideChangeError)
        assert job.execute(["honest"], changes=Apply()).ok
        assert [path for path in lab.hosts["host0001"].files if "/tmp/" in path] == ["/tmp/honest"]
