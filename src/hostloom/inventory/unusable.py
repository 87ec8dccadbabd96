"""A placeholder for a value that an inventory names but can't give, such as a broken template."""

from typing import NoReturn


class UnusableValueError(ValueError):
    """A host's value, or its way of connecting, can't be used. The text says why."""


class Unusable:
    """Stands in a host's data. Showing it is harmless, and every other use of it raises."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def refuse(self, *arguments: object) -> NoReturn:
        raise UnusableValueError(self.reason)

    __str__ = __format__ = __bool__ = __eq__ = __iter__ = __len__ = __getitem__ = refuse
    __int__ = __float__ = __contains__ = refuse
    __hash__ = object.__hash__

    def __cache_key__(self) -> str:
        return self.reason

    def __repr__(self) -> str:
        return f"<unusable: {self.reason}>"
