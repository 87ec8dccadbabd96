"""Settings and state of the whole process, which shape a result though no node names them."""

import locale
import pickle
import random
import sys
import time
import warnings
from collections.abc import Iterator
from operator import attrgetter
from types import FunctionType
from typing import Any

from hostloom.usercode import is_users_file

_DECIMAL = 28, "ROUND_HALF_EVEN", -999999, 999999, 1, 0
_NUMPY = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 75,
    "floatmode": "maxprec",
}
_NUMPY |= {"nanstr": "nan", "infstr": "inf", "sign": "-"}  # the others are off by default


def settings() -> list[object]:
    """A library's are listed only where they were changed, so importing it alters no key."""
    found: list[object] = [ascii((time.tzname, time.timezone, time.altzone)).encode()]
    found += [
        locale.setlocale(part).encode()
        for part in (locale.LC_TIME, locale.LC_NUMERIC, locale.LC_COLLATE)
    ]
    # From Python 3.14 a context may have filters of its own, which no public name gives.
    filters = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    found += [ascii(rule).encode() for rule in filters if rule[0] == "error"]
    for name, changed in _LIBRARIES.items():
        library = sys.modules.get(name)
        # Another thread may be halfway through importing it.
        if library and not getattr(library.__spec__, "_initializing", False):
            found += changed(library)
    return found


def generator_states() -> tuple[object, object]:
    """The states of the global generators of `random` and numpy."""
    numpy = sys.modules.get("numpy.random")
    state = numpy.get_state(legacy=False) if numpy and hasattr(numpy, "get_state") else None
    inner = state["state"] if state else {}
    # As it is when first imported, which the node itself may do.
    is_unused = inner.get("pos") == 623 and inner["key"][0] == 1 << 31
    return random.getstate(), None if state is None or is_unused else pickle.dumps(state)


def _decimal(decimal: Any) -> Iterator[object]:
    now = attrgetter("prec", "rounding", "Emin", "Emax", "capitals", "clamp")(decimal.getcontext())
    if now != _DECIMAL:
        yield now


def _numpy(numpy: Any) -> Iterator[object]:
    for name, value in numpy.get_printoptions().items():
        if value != _NUMPY[name] if name in _NUMPY else value:
            yield name, value
    yield from (kind for kind, reaction in numpy.geterr().items() if reaction == "raise")


def _sklearn(sklearn: Any) -> Iterator[object]:
    config = sklearn.get_config()
    for name in (
        "transform_output",
        "assume_finite",
        "enable_metadata_routing",
        "sparse_interface",
    ):
        if config.get(name) not in (None, False, "default", "spmatrix"):
            yield name, config[name]


def _pandas(pandas: Any) -> Iterator[object]:
    # The public way to read every option warns of the deprecated ones, and tells no default.
    config = sys.modules.get("pandas._config.config")
    for name, option in getattr(config, "_registered_options", {}).items():
        value = pandas.options.d
        for part in name.split("."):
            value = value[part]
        # pandas itself turns numexpr off, when it first finds that missing.
        if name != "compute.use_numexpr" and value is not option.defval and value != option.defval:
            yield name, value
    for kind in (pandas.DataFrame, pandas.Series, pandas.Index):
        for name in sorted(getattr(kind, "_accessors", ())):
            accessor = getattr(kind, name, None)  # as in `frame.geo`, from register_*_accessor
            if accessor and not accessor.__module__.startswith("pandas."):
                yield name, accessor
        for name, method in vars(kind).items():
            if type(method) is FunctionType and is_users_file(method.__code__.co_filename):
                yield name, method


def _polars(polars: Any) -> Iterator[object]:
    yield from (
        f"{name}={value}".encode()
        for name, value in polars.Config.state(if_set=True, env_only=True).items()
    )


_LIBRARIES = {
    "decimal": _decimal,
    "numpy": _numpy,
    "pandas": _pandas,
    "polars": _polars,
    "sklearn": _sklearn,
}
