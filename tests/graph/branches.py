"""A graph with nested blocks that other processes can import."""

import os
import threading

from hostloom import Collect, Parallelizable, absent_on


class QuotaError(Exception):
    """Unpickling breaks it twice over: by its constructor, and by its lock."""

    def __init__(self, used: int, limit: int) -> None:
        super().__init__(f"{used} of {limit}")
        self.used, self.lock = used, threading.Lock()


def number(count: int) -> Parallelizable[int]:
    yield from range(count)


def divisor(number: int) -> Parallelizable[int]:
    return range(number)


@absent_on(ZeroDivisionError)
def remainder(number: int, divisor: int) -> int:
    return number % divisor


def summed(remainder: Collect[int], number: int, limit: int = 10**9) -> int:
    if number > limit:
        raise QuotaError(number, limit)
    return sum(remainder)


def process(number: int) -> int:
    return os.getpid()


def lock(number: int) -> object:
    return threading.Lock()


def sums(summed: Collect[int]) -> list[int]:
    return summed
