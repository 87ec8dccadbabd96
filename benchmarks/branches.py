"""A graph whose branches are plain Python, in a module that other processes can import."""

from hostloom import Collect, Parallelizable


def seed(count: int) -> Parallelizable[int]:
    return range(count)


def churned(seed: int, rounds: int) -> int:
    for _ in range(rounds):
        seed = (seed * 31 + 7) % 1009
    return seed


def total(churned: Collect[int]) -> int:
    return sum(churned)
