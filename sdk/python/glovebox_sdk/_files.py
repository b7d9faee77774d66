"""The folder of a session, a kernel or a run."""

from collections.abc import Iterator

from . import models
from ._http import Content, Http, segment


class Files:
    def __init__(self, http: Http, owner: str) -> None:
        self._http = http
        self._folder = f"{owner}/files"

    def list(self) -> list[models.FileEntry]:
        return list(self._http.items(self._folder))

    def read(self, path: str) -> bytes:
        return self._http.read(self._route(path))

    def stream(self, path: str) -> Iterator[bytes]:
        """Reads a file without holding all of it in memory."""
        with self._http.send("GET", self._route(path)) as response:
            yield from response.iter_bytes()

    def write(self, path: str, content: Content) -> models.FileEntry:
        """Stores text or bytes, or streams an open binary file or any iterable of bytes."""
        entry: models.FileEntry = self._http.json("PUT", self._route(path), content=content)
        return entry

    def remove(self, path: str) -> None:
        self._http.json("DELETE", self._route(path))

    def _route(self, path: str) -> str:
        return "/".join([self._folder, *map(segment, path.split("/"))])
