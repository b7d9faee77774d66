"""Turns a function into a tool's code and schema."""

import ast
import builtins
import inspect
import symtable
from collections.abc import Callable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def code_of(function: Callable[..., object]) -> str:
    """A script that defines the function, and a `handler` that calls it."""
    name = function.__name__
    if not inspect.isfunction(function) or name == "<lambda>" or hasattr(function, "__wrapped__"):
        raise TypeError("a tool must be a plain `def`, with no other decorator below it")
    source = inspect.getsource(function)
    # Removing the indent from the text would also change its multi-line strings.
    definition: Any = ast.parse(f"if True:\n{source}" if source[0].isspace() else source).body[0]
    if isinstance(definition, ast.If):
        definition = definition.body[0]
    definition.decorator_list = []
    # With this, annotations may name types that the sandbox has not imported.
    code = f"from __future__ import annotations\n{ast.unparse(definition)}\n"

    own = {*function.__globals__, *function.__code__.co_freevars}
    known = {name, *(set(dir(builtins)) - own)}
    if missing := set(_globals(symtable.symtable(code, name, "exec"))) - known - {"annotations"}:
        raise TypeError(
            f"{name} uses {', '.join(sorted(missing))} from outside, which its sandbox will lack;"
            " import or define that in its body"
        )
    return code + f"def handler(given, tool={name}):\n    return tool(**given)\n"


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from _globals(child)


def schema_of(function: Callable[..., object]) -> dict[str, object]:
    """The JSON Schema of the function's arguments."""
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    return {
        "type": "object",
        "properties": {name: _schema(hints.get(name, Any)) for name in parameters},
        "required": [name for name, one in parameters.items() if one.default is one.empty],
        "additionalProperties": False,
    }


def _schema(hint: Any) -> dict[str, object]:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind is Any:
        return {}
    if kind is Annotated:
        notes = {"description": note for note in inner[1:] if isinstance(note, str)}
        return {**_schema(inner[0]), **notes}
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    if kind is Literal:
        return {"enum": list(inner)}
    if kind in (Union, UnionType):
        return {"anyOf": [_schema(one) for one in inner]}
    if kind is list:
        return {"type": "array", "items": _schema(inner[0] if inner else Any)}
    if kind is dict and inner[:1] in ((), (str,)):
        return {"type": "object", "additionalProperties": _schema(inner[1] if inner else Any)}
    raise TypeError(f"a tool's arguments are JSON, which has no {hint}; or pass input_schema")
