"""The tool registry, and functions as its tools."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Unpack

from . import models
from ._declare import code_of, schema_of
from ._http import Http, route

P = ParamSpec("P")


class ToolError(Exception):
    """A tool raised an exception, or was stopped. `run` has its output and its traceback."""

    def __init__(self, tool: str, run: models.Called) -> None:
        super().__init__(tool, run)
        self.tool = tool
        self.run = run

    def __str__(self) -> str:
        error = self.run.get("error")
        reason = f"{error['name']}: {error['value']}" if error else self.run.get("detail")
        return f"the tool {self.tool} failed: {reason}"


class Tools:
    def __init__(self, http: Http) -> None:
        self._http = http

    def register(
        self, **options: Unpack[models.ToolOptions]
    ) -> Callable[[Callable[P, object]], Callable[P, Any]]:
        """A decorator that registers a function as a tool. Calls of it then run in its sandbox.

        The name, the docstring and the annotations declare it. Only its own text is sent, so it
        must import what it needs in its body. The result comes back through JSON.
        """

        def decorate(function: Callable[P, object]) -> Callable[P, Any]:
            signature = inspect.signature(function)
            for one in signature.parameters.values():
                if one.kind not in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
                    raise TypeError(f"a tool's arguments each have a name, unlike {one}")
            declaration: models.Declaration = {
                "name": function.__name__,
                "description": inspect.getdoc(function) or "",
                "handler": {"language": "python", "code": code_of(function)},
                "input_schema": options.get("input_schema") or schema_of(function),
                **options,
            }
            self._http.json("POST", "/v1/tools", json=declaration)

            @functools.wraps(function)
            def call(*args: P.args, **kwargs: P.kwargs) -> Any:
                return self.call(declaration["name"], **signature.bind(*args, **kwargs).arguments)

            return call

        return decorate

    def call(self, name: str, /, **arguments: object) -> Any:
        """Calls any tool, and returns its result."""
        path = route("/v1/tools/{}/calls", name)
        run: models.Called = self._http.json("POST", path, json={"arguments": arguments})
        if not run["success"]:
            raise ToolError(name, run)
        return run["result"]

    def list(self) -> list[models.Declaration]:
        return list(self._http.items("/v1/tools"))

    def remove(self, name: str) -> None:
        self._http.json("DELETE", route("/v1/tools/{}", name))
