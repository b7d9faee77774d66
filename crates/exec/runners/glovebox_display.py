"""Turns values and figures into rich results."""

import binascii
import io
import json
import os
import sys

REPRESENTATIONS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}

MAX_ROWS = 1000
MAX_COLUMNS = 100


def emit(event: object) -> None:
    text = json.dumps(event, ensure_ascii=False, allow_nan=False)
    line = memoryview(f"{text}\n".encode(errors="replace"))
    while line:
        line = line[os.write(4, line):]


def encode(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def is_a(value: object, module: str, name: str) -> bool:
    """Like isinstance, but it imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def display(value: object) -> None:
    """Adds a value to the results, in each form that it has."""
    forms: dict[str, object] = {"text/plain": repr(value)}
    for name, media_type in REPRESENTATIONS.items():
        method = None if isinstance(value, type) else getattr(value, name, None)
        form = method() if callable(method) else None
        if isinstance(form, (str, bytes)):
            forms[media_type] = form if isinstance(form, str) else encode(form)
    if is_a(value, "pandas", "DataFrame"):
        table = getattr(value, "iloc")[:MAX_ROWS, :MAX_COLUMNS]
        style = {"date_format": "iso", "double_precision": 15, "default_handler": str}
        data = json.loads(table.to_json(orient="split", **style))
        forms["application/json"] = {**data, "shape": getattr(value, "shape")}
    if is_a(value, "matplotlib.figure", "Figure"):
        picture = io.BytesIO()
        getattr(value, "savefig")(picture, format="png", bbox_inches="tight")
        forms["image/png"] = encode(picture.getvalue())
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)
    emit({"result": forms})


def show_figures() -> None:
    """Adds every open figure to the results, and closes it."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot:
        for number in pyplot.get_fignums():
            display(pyplot.figure(number))
