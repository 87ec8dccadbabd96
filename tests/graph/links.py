"""A graph that can be imported by name."""


def bits(size: int, copies: int) -> int:
    """What is to be sent."""
    return size * copies * 8


def seconds(bits: int, rate: float, delay: float = 0.0) -> float:
    return bits / rate + delay


def summary(seconds: float, unit: str = "s") -> str:
    return f"{seconds:g} {unit}"
