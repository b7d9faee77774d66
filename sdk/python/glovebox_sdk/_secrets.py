"""Values that sandboxes can use and cannot read."""

from typing import Unpack

from . import models
from ._http import Http, route


class Secrets:
    def __init__(self, http: Http) -> None:
        self._http = http

    def put(self, name: str, /, **secret: Unpack[models.NewSecret]) -> models.SecretSummary:
        """Stores a secret. The answer has the `placeholder` that stands for it."""
        path = route("/v1/secrets/{}", name)
        summary: models.SecretSummary = self._http.json("PUT", path, json=secret)
        return summary

    def list(self) -> list[models.SecretSummary]:
        return list(self._http.items("/v1/secrets"))

    def remove(self, name: str) -> None:
        self._http.json("DELETE", route("/v1/secrets/{}", name))
