"""Turns values and figures into rich results."""

import io
import os
import sys

from glovebox_json import base64, describe, frame, is_a, series, summary, to_line

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
}
BINARY = ["image/png", "image/jpeg"]


def emit(event: object) -> None:
    line = memoryview(to_line(event))
    while line:
        line = line[os.write(4, line):]


def render_figure(figure: object) -> bytes:
    picture = io.BytesIO()
    try:
        getattr(figure, "savefig")(picture, format="png", bbox_inches="tight")
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)
    return picture.getvalue()


def render(value: object, media_type: str) -> object:
    """The value in one form, or None if it has no such form."""
    if media_type == "application/json":
        if is_a(value, "pandas", "DataFrame"):
            return frame(value)
        return series(value) if is_a(value, "pandas", "Series") else None
    if media_type == "image/png" and is_a(value, "matplotlib.figure", "Figure"):
        return base64(render_figure(value))
    method = None if isinstance(value, type) else getattr(value, METHODS[media_type], None)
    form = method() if callable(method) else None
    # IPython lets such a method return its metadata too.
    if isinstance(form, tuple) and form:
        form = form[0]
    if isinstance(form, bytes):
        return base64(form) if media_type in BINARY else form.decode()
    return form if isinstance(form, str) else None


def display(value: object) -> None:
    """Adds a value to the results, in each form that it has. One that fails spoils no other."""
    forms: dict[str, object] = {"text/plain": describe(value)}
    for media_type in [*METHODS, "application/json"]:
        try:
            form = render(value, media_type)
        except Exception as error:
            note = f"a {type(value).__name__} could not be shown as {media_type}: {summary(error)}"
            os.write(2, f"{note}\n".encode(errors="backslashreplace"))
            continue
        if form is not None:
            forms[media_type] = form
    emit({"result": forms})


def show_figures() -> None:
    """Adds every open figure to the results, and closes it."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot:
        for number in pyplot.get_fignums():
            display(pyplot.figure(number))
