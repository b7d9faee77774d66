"""Turns Python, numpy and pandas values into JSON values without changing what they say."""

from __future__ import annotations

import binascii
import json
import math
import re
import sys

# Importing typing would slow every start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_ROWS = 1000
MAX_COLUMNS = 100

# The server reads other integers as floats, which would round them.
EXACT_INTEGERS = range(-(2**63), 2**64)

# Writing an integer in decimal takes time that grows with the square of its length.
MAX_DECIMAL_BITS = 1 << 20


def is_a(value: object, module: str, name: str) -> bool:
    """Like isinstance, but it imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_line(value: object) -> bytes:
    """One line of JSON. A lone surrogate, which UTF-8 cannot hold, becomes its escape as text."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False) + "\n"
    try:
        return text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", lambda found: f"\\\\u{ord(found[0]):x}", text).encode()


def base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def digits(number: int) -> str:
    """Unlike str(), this also writes an integer of over 4,300 digits."""
    import decimal

    if number.bit_length() > MAX_DECIMAL_BITS:
        return hex(number)
    return str(decimal.Decimal(number))


def describe(value: object, write: Callable[[object], str] = repr) -> str:
    """The value as text, or a note that says why it has none."""
    try:
        return digits(value) if type(value) is int else write(value)
    except Exception as error:
        return f"<{type(value).__name__} whose {write.__name__}() raised {summary(error)}>"


def summary(error: BaseException) -> str:
    import traceback

    return traceback.format_exception_only(type(error), error)[-1].strip()


def timestamp(moment: Any) -> str:
    """ISO 8601 with at least milliseconds. A time that has a zone is given in UTC."""
    import datetime

    suffix = ""
    if moment.utcoffset() is not None:
        moment = moment.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        suffix = "Z"
    is_finer = moment.microsecond % 1000 or getattr(moment, "nanosecond", 0)
    return str(moment.isoformat(timespec="auto" if is_finer else "milliseconds")) + suffix


def convert(value: Any, inner: Callable[[Any], object]) -> object:
    """Converts one level, and its members with `inner`. Raises TypeError for an unknown type."""
    if value is None or isinstance(value, (bool, str, float)):
        return value
    if isinstance(value, int):
        return int(value) if int(value) in EXACT_INTEGERS else digits(value)
    if isinstance(value, (bytes, bytearray)):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64(bytes(value))}
    if isinstance(value, dict):
        members = {key_text(key): inner(member) for key, member in value.items()}
        if len(members) < len(value):
            raise TypeError("two keys of a dict are the same as text")
        return members
    if isinstance(value, (list, tuple, set, frozenset)):
        return [inner(member) for member in value]
    return convert_library_value(value, inner)


def convert_library_value(value: Any, inner: Callable[[Any], object]) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if is_a(value, "datetime", "datetime"):
        return timestamp(value)
    if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
        return value.isoformat()
    if pandas and is_a(value, "datetime", "timedelta"):
        return pandas.Timedelta(value).isoformat()
    if is_a(value, "numpy.ma.core", "MaskedConstant"):
        return None
    if is_a(value, "numpy", "ndarray"):
        return [inner(member) for member in value] if value.ndim else inner(value[()])
    # The item() of these is a bare count of nanoseconds, a rounded number, or the value again.
    numpy_texts = ("datetime64", "timedelta64", "longdouble", "complexfloating")
    if is_a(value, "decimal", "Decimal") or any(is_a(value, "numpy", n) for n in numpy_texts):
        return str(value)
    if is_a(value, "numpy", "generic"):
        return inner(value.item())
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def key_text(key: object) -> str:
    converted = exact(key)
    return converted if isinstance(converted, str) else json.dumps(converted)


def exact(value: object) -> object:
    """For the arguments and results of tools, where a value that has no JSON form is an error."""
    return convert(value, exact)


def cell(value: object) -> object:
    """For tables, where NaN marks a missing value and one odd cell must not spoil the rest."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    try:
        return convert(value, cell)
    except Exception:
        return describe(value, str)


def frame(value: Any) -> dict[str, object]:
    table = value.iloc[:MAX_ROWS, :MAX_COLUMNS]
    # Reading by rows would turn integers into floats wherever another column has floats.
    columns = [table.iloc[:, index].tolist() for index in range(table.shape[1])]
    rows = [[cell(column[row]) for column in columns] for row in range(len(table))]
    return {
        "columns": cell(table.columns.tolist()),
        "index": cell(table.index.tolist()),
        "data": rows,
        "shape": value.shape,
    }


def series(value: Any) -> dict[str, object]:
    start = value.iloc[:MAX_ROWS]
    return {
        "name": cell(value.name),
        "index": cell(start.index.tolist()),
        "data": cell(start.tolist()),
        "shape": value.shape,
    }
