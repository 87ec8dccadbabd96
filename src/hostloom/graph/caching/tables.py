"""The content of numpy, pandas and polars values. A library is used only once it is loaded."""

import hashlib
import io
import marshal
import sys
from collections.abc import Callable, Iterable
from typing import Any

Parts = Iterable[object]
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})


def table_parts(value: Any, library: str) -> Parts | None:
    """What a value of one of `library`'s own classes consists of, or None if that isn't known."""
    describe = _LIBRARIES.get(library)
    return describe(value, sys.modules[library]) if describe else None


def _digest(buffer: Any) -> bytes:
    return hashlib.sha256(buffer).digest()


def _cells(items: list[object]) -> object:
    """A column's values. Its texts are data: they aren't looked up as paths."""
    return _digest(marshal.dumps(items, 2)) if ATOMS.issuperset(map(type, items)) else items


def _numpy(value: Any, numpy: Any) -> Parts | None:
    if type(value) is numpy.ndarray:
        by_column = value.flags.f_contiguous and not value.flags.c_contiguous
        flat = (value.T if by_column else value).ravel()
        if value.dtype.hasobject:
            content = _cells(flat.tolist())
        else:
            content = _digest(flat.view("u1") if flat.nbytes else b"")
        return value.dtype, value.shape, by_column, content
    if type(value) is numpy.ma.MaskedArray:
        return value.data, numpy.ma.getmaskarray(value), value.fill_value, value.hardmask
    if isinstance(value, numpy.generic):
        return (numpy.asarray(value),)
    if isinstance(value, numpy.dtype):
        return ascii(value).encode(), value.metadata
    return None


def _pandas(value: Any, pandas: Any) -> Parts | None:
    if isinstance(value, pandas.DataFrame | pandas.Series):
        shared = value.index, value.attrs, value.flags.allows_duplicate_labels
        if value.ndim == 1:
            return *shared, _cells([value.name]), value.array
        return *shared, value.columns, *(column.array for _, column in value.items())
    if isinstance(value, pandas.MultiIndex):
        return _cells(list(value.names)), list(value.levels), list(value.codes)
    if isinstance(value, pandas.RangeIndex):
        return _cells([value.name]), value.start, value.stop, value.step
    if isinstance(value, pandas.Index):
        return _cells([value.name]), getattr(value, "freq", None), value.array
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _pandas_array(value, pandas)
    if isinstance(value, pandas.CategoricalDtype):
        return value.categories, value.ordered
    if isinstance(value, pandas.api.extensions.ExtensionDtype):
        return ascii(value).encode(), getattr(value, "storage", None), getattr(value, "tz", None)
    if value is pandas.NA or value is pandas.NaT:
        return ()
    if isinstance(value, pandas.Timestamp):
        return value.asm8, value.tzinfo, value.fold
    if isinstance(
        value, pandas.Timedelta | pandas.Period | pandas.Interval | pandas.offsets.BaseOffset
    ):
        return tuple(value.__reduce__()[1:])
    return None


def _pandas_array(array: Any, pandas: Any) -> Parts:
    kinds, dtype = pandas.arrays, array.dtype
    if isinstance(dtype, pandas.StringDtype):
        return dtype, _cells(array.to_numpy(dtype=object, na_value=None).tolist())
    if isinstance(array, kinds.NumpyExtensionArray):
        return (sys.modules["numpy"].asarray(array),)
    if isinstance(array, pandas.Categorical):
        return dtype, array.codes
    if isinstance(array, kinds.DatetimeArray | kinds.TimedeltaArray | kinds.PeriodArray):
        return dtype, array.asi8
    if isinstance(array, kinds.IntegerArray | kinds.FloatingArray | kinds.BooleanArray):
        return dtype, array.isna(), array.to_numpy(dtype=dtype.numpy_dtype, na_value=False)
    if isinstance(array, kinds.IntervalArray):
        return dtype, array.left, array.right
    return dtype, _cells(array.tolist())


def _polars(value: Any, polars: Any) -> Parts | None:
    if isinstance(value, polars.DataFrame):
        return value.shape, *value.get_columns()
    if isinstance(value, polars.Series):
        return value.name.encode(), value.dtype, *_polars_column(value, polars)
    if isinstance(value, polars.Enum):
        return (value.categories,)
    if isinstance(value, polars.DataType):
        return (ascii(value).encode(),)
    return None


def _polars_column(column: Any, polars: Any) -> Parts:
    """The values, whatever their chunks, and whatever codes this process gave the categories."""
    dtype = column.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        return (_cells(column.cast(polars.String).to_list()),)
    if dtype in (polars.Binary, polars.Object, polars.Null, polars.Boolean):
        return (_cells(column.to_list()),)
    nulls = column.is_null().arg_true() if column.null_count() else None
    present = column.drop_nulls()
    if dtype == polars.Struct:
        return nulls, len(column), present.struct.unnest()
    if dtype in (polars.List, polars.Array):
        lists = present.arr.to_list() if dtype == polars.Array else present
        lengths = lists.list.len()
        return nulls, lengths, polars.Series(lists.filter(lengths > 0).list.explode())
    written = io.BytesIO()
    present.rechunk().to_frame("").write_ipc_stream(written)
    return nulls, _digest(written.getbuffer())


_LIBRARIES: dict[str, Callable[[Any, Any], Parts | None]] = {
    "numpy": _numpy,
    "pandas": _pandas,
    "polars": _polars,
}
