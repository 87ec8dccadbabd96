"""What the user tells the cache: `@cache` for a function, and fingerprints for a class."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar, overload

from hostloom.graph.marks import mark
from hostloom.suggest import did_you_mean

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Behavior = Literal["default", "recompute", "disable"]
_BEHAVIORS = ("default", "recompute", "disable")
_REGISTERED: dict[type, Callable[[Any], object]] = {}


class Policy(NamedTuple):
    """What `@cache` records."""

    behavior: str  # "" if it says nothing about whether to keep the result
    ignore: frozenset[str]
    version: str | int | None


@overload
def cache(function: F, /) -> F: ...
@overload
def cache(
    *,
    behavior: Behavior | None = None,
    ignore: Iterable[str] = (),
    version: str | int | None = None,
) -> Callable[[F], F]: ...
def cache(
    function: F | None = None,
    /,
    *,
    behavior: Behavior | None = None,
    ignore: Iterable[str] = (),
    version: str | int | None = None,
) -> F | Callable[[F], F]:
    """Keep a node's result, even if its code reaches the clock, files or the network.

    With `behavior="recompute"` it always runs, and its readers are keyed by its result. With
    `"disable"` it always runs, and so do its readers. The parameters in `ignore` are left out of
    its key, and `version` is added to it. Those two only shape the key: to keep the result of
    code that reaches outside as well, add `behavior="default"`.
    """
    if function is not None and not callable(function):
        raise TypeError('@cache takes keywords only, as in @cache(behavior="recompute")')
    if behavior is not None and behavior not in _BEHAVIORS:
        raise ValueError(
            f"@cache: behavior must be one of {', '.join(map(repr, _BEHAVIORS))}, "
            f"not {behavior!r}{did_you_mean(str(behavior), _BEHAVIORS)}"
        )
    if not isinstance(version, str | int | None):
        raise TypeError(f"@cache: version must be a str or an int, not {type(version).__name__}")
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    is_bare = not ignored and version is None
    policy = Policy(behavior or ("default" if is_bare else ""), ignored, version)

    def record(function: F) -> F:
        if policy.ignore:
            _check_parameters(function, policy.ignore)
        return mark(function, "cache", policy)

    return record if function is None else record(function)


def register_fingerprint(cls: type[T], function: Callable[[T], object]) -> None:
    """Give the instances of `cls` and its subclasses a fingerprint, as `__cache_key__` would.

    `function` returns a value that has one, and that covers all a node can read from an instance.
    """
    if not isinstance(cls, type) or not callable(function):
        raise TypeError("register_fingerprint takes a class, then a function of an instance")
    _REGISTERED[cls] = function


def registered_for(kind: type) -> Callable[[Any], object] | None:
    return next(filter(None, map(_REGISTERED.get, kind.__mro__)), None) if _REGISTERED else None


def _check_parameters(function: Callable[..., object], names: frozenset[str]) -> None:
    import inspect

    parameters = inspect.signature(function).parameters
    for name in sorted(names - parameters.keys()):
        raise ValueError(
            f"@cache(ignore=...): {function.__name__} has no parameter "
            f"{name!r}{did_you_mean(name, parameters)}"
        )
