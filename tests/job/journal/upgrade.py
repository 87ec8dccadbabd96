"""The job of the fixtures `upgrade-*.journal`. An edit to its code would stop them resuming."""

from hostloom import changes, verdict

WORLD = {"log": [], "version": {}, "stop_at": None, "down": ()}


def _do(step, name):
    if (step, name) == WORLD["stop_at"]:
        WORLD["stop"]()
    WORLD["log"].append((step, name))


def old_version(name: str) -> int:
    if name in WORLD["down"]:
        raise OSError("login refused")
    return WORLD["version"].get(name, 1)


def downgrade(name: str, old_version: int) -> None:
    _do("downgrade", name)
    WORLD["version"][name] = old_version


@changes(undo=downgrade)
def upgraded(name: str) -> None:
    _do("upgrade", name)
    WORLD["version"][name] = 2


@verdict
def is_newer(name: str, old_version: int, upgraded: None) -> bool:
    _do("check", name)
    return WORLD["version"][name] > old_version


@changes
def stop(name: str) -> None:
    _do("stop", name)


@changes
def migrate(name: str) -> None:
    _do("migrate", name)


@changes
def start(name: str) -> None:
    _do("start", name)


@verdict
def has_migrated(name: str, migrate: None) -> bool:
    _do("verify", name)
    return True
