"""Requests, their paths, and the server's refusals."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

Query = Mapping[str, Any]
Content = str | bytes | Iterable[bytes]


class GloveboxError(Exception):
    """The server refused a request.

    `code` is the stable name of the reason, `rule` is the rule that decided if a policy did, and
    `request_id` finds the request in the server's log.
    """

    def __init__(self, status: int, problem: Mapping[str, Any], retry_after_s: int | None) -> None:
        super().__init__(status, problem, retry_after_s)
        self.status = status
        self.code: str = problem.get("code", "http_error")
        self.detail: str = problem.get("detail", f"HTTP {status}")
        self.rule: str | None = problem.get("rule")
        self.request_id: str | None = problem.get("request_id")
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


def route(template: str, *values: str) -> str:
    """Puts each value in place of a `{}`, as one segment of a path."""
    return template.format(*map(segment, values))


def segment(name: str) -> str:
    # A URL resolves dots, and the request would go to another route.
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} cannot be an id, a name or a part of a path")
    return quote(name, safe="")


def _refusal(response: httpx.Response) -> GloveboxError:
    response.read()
    try:
        problem = response.json()
    except ValueError:
        # Something in between answered, such as a reverse proxy.
        problem = None
    wait = response.headers.get("retry-after", "")
    return GloveboxError(
        response.status_code,
        problem if isinstance(problem, dict) else {},
        int(wait) if wait.isdecimal() else None,
    )


class Http:
    def __init__(self, url: str, key: str, timeout_s: float | None) -> None:
        headers = {"authorization": f"Bearer {key}"}
        self._client = httpx.Client(base_url=url, headers=headers, timeout=timeout_s)

    @contextmanager
    def send(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        json: object = None,
        content: Content | None = None,
    ) -> Iterator[httpx.Response]:
        # A whole URL would take the key to another host.
        if not path.startswith("/"):
            raise ValueError(f'a path starts with "/", unlike {path}')
        params = {name: value for name, value in (query or {}).items() if value is not None}
        with self._client.stream(
            method, path, params=params or None, json=json, content=content
        ) as response:
            if not response.is_success:
                raise _refusal(response)
            yield response

    def json(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        json: object = None,
        content: Content | None = None,
    ) -> Any:
        with self.send(method, path, query=query, json=json, content=content) as response:
            return response.json() if response.read() else None

    def read(self, path: str, query: Query | None = None) -> bytes:
        with self.send("GET", path, query=query) as response:
            return response.read()

    def items(self, path: str, query: Query | None = None) -> Iterator[Any]:
        """The items of a list, through all its pages."""
        while True:
            page = self.json("GET", path, query=query)
            yield from page["items"]
            if not page.get("next_cursor"):
                return
            query = {**(query or {}), "cursor": page["next_cursor"]}

    def close(self) -> None:
        self._client.close()
