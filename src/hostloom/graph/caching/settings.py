"""Settings of the whole process, which shape a result though no node names them."""

import locale
import sys
import time
from collections.abc import Iterator
from typing import Any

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
    found += [locale.setlocale(part).encode() for part in (locale.LC_TIME, locale.LC_NUMERIC)]
    for name, changed in (("decimal", _decimal), ("numpy", _numpy), ("pandas", _pandas)):
        library = sys.modules.get(name)
        # Another thread may be halfway through importing it.
        if library and not getattr(library.__spec__, "_initializing", False):
            found += changed(library)
    return found


def _decimal(decimal: Any) -> Iterator[object]:
    context = decimal.getcontext()
    now = (
        context.prec,
        context.rounding,
        context.Emin,
        context.Emax,
        context.capitals,
        context.clamp,
    )
    if now != _DECIMAL:
        yield now


def _numpy(numpy: Any) -> Iterator[object]:
    for name, value in numpy.get_printoptions().items():
        if value != _NUMPY[name] if name in _NUMPY else value:
            yield name, value


def _pandas(pandas: Any) -> Iterator[object]:
    # The public way to read every option warns of the deprecated ones, and tells no default.
    config = sys.modules.get("pandas._config.config")
    for name, option in getattr(config, "_registered_options", {}).items():
        value = pandas.options.d
        for part in name.split("."):
            value = value[part]
        if value is not option.defval and value != option.defval:
            yield name, value
    for kind in (pandas.DataFrame, pandas.Series, pandas.Index):
        for name in sorted(getattr(kind, "_accessors", ())):
            accessor = getattr(kind, name, None)  # as in `frame.geo`, from register_*_accessor
            if accessor and not accessor.__module__.startswith("pandas."):
                yield name, accessor
