"""The way in."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Self, Unpack

import httpx

from . import models
from ._code import Kernel, run_to_end
from ._files import Files
from ._http import Content, Http, Query, route
from ._secrets import Secrets
from ._session import Session
from ._tools import Tools


class Glovebox:
    """A server, by default the one at GLOVEBOX_URL with GLOVEBOX_API_KEY. Threads may share it.

    `timeout_s` bounds each wait for the server, which holds a poll of a run for 60 s.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout_s: float | None = 300
    ) -> None:
        key = os.environ.get("GLOVEBOX_API_KEY") if api_key is None else api_key
        if not key:
            raise ValueError("set GLOVEBOX_API_KEY, or pass api_key")
        url = url or os.environ.get("GLOVEBOX_URL") or "http://127.0.0.1:7878"
        self._http = Http(url, key, timeout_s)
        self.secrets = Secrets(self._http)
        self.tools = Tools(self._http)

    def session(self, **options: Unpack[models.NewSession]) -> Session:
        """Starts a browser."""
        return Session(self._http, self.request("POST", "/v1/sessions", json=options))

    def attach(self, id: str) -> Session:
        """A session that exists already."""
        return Session(self._http, self.request("GET", route("/v1/sessions/{}", id)))

    def sessions(self, **query: Unpack[models.ListSessionsQuery]) -> Iterator[models.Session]:
        """All that match, newest first."""
        return self._http.items("/v1/sessions", query)

    def run(self, code: str, **options: Unpack[models.RunOptions]) -> models.Run:
        """Runs code in a fresh sandbox, to its end. Code that fails is a result, not an error."""
        return run_to_end(self._http, code, options)

    def files(self, run: models.Run) -> Files:
        """What a run without a session or a kernel has left. It can only be read."""
        return Files(self._http, route("/v1/exec/{}", run["id"]))

    def kernel(self, **options: Unpack[models.NewKernel]) -> Kernel:
        """Starts an interpreter that keeps its variables."""
        return Kernel(self._http, self.request("POST", "/v1/kernels", json=options))

    def request(
        self, method: str, path: str, *, query: Query | None = None, json: object = None
    ) -> Any:
        """Calls any route that answers JSON, or nothing. `route` makes a path that holds ids."""
        return self._http.json(method, path, query=query, json=json)

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        json: object = None,
        content: Content | None = None,
    ) -> AbstractContextManager[httpx.Response]:
        """Calls any route, and leaves its body unread."""
        return self._http.send(method, path, query=query, json=json, content=content)

    def close(self) -> None:
        """Closes the connections. Sessions and kernels go on."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
