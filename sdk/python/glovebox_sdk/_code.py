"""Runs and kernels."""

from contextlib import suppress
from typing import Self, Unpack

import httpx

from . import models
from ._files import Files
from ._http import GloveboxError, Http, route


def run_to_end(http: Http, code: str, options: models.RunOptions) -> models.Run:
    run: models.Run = http.json("POST", "/v1/exec", json={**options, "code": code})
    job = route("/v1/exec/{}", run["id"])
    try:
        while run["state"] == "running":
            run = http.json("GET", job, query={"wait_s": 60})
    except BaseException:
        # Nobody else has the job's id. If this fails too, its own timeout ends it.
        with suppress(GloveboxError, httpx.HTTPError):
            http.json("DELETE", job)
        raise
    return run


class Kernel:
    """An interpreter that keeps its variables. `with` ends it."""

    def __init__(self, http: Http, info: models.Kernel) -> None:
        self._http = http
        self._path = route("/v1/kernels/{}", info["id"])
        self.id = info["id"]
        self.info = info
        self.files = Files(http, self._path)

    def run(self, code: str, **options: Unpack[models.RunOptions]) -> models.Run:
        return run_to_end(self._http, code, {**options, "kernel_id": self.id})

    def interrupt(self) -> None:
        """Stops the code that is running, and keeps the variables."""
        self._http.json("POST", f"{self._path}/interrupt")

    def end(self) -> None:
        self._http.json("DELETE", self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
