"""The job behind the reports in this folder. `day=1` gave format 1, and `day=2` format 2."""

from hostloom import ByHost, verdict


def kernel(name: str, day: int) -> str:
    if (name, day) == ("r4", 2):
        raise OSError("no route to r4")
    return "6.1" if day == 1 else "6.12"


def config(name: str, day: int, password: str) -> str:
    return (
        f"hostname {name}\nuser ops {password}\ninterface eth0\n mtu {1500 if day == 1 else 9000}\n"
    )


def kernels(kernel: ByHost[str]) -> dict[str, int]:
    return {"hosts": len(kernel), "kinds": len(set(kernel.values()))}


@verdict
def has_room(name: str, day: int, kernel: str) -> bool | str:
    return name not in (("r1", "r4") if day == 1 else ("r2",)) or "96% full"
