"""A browser and its files."""

from collections.abc import Iterator
from typing import Self, Unpack

from . import models
from ._code import run_to_end
from ._computer import Computer
from ._files import Files
from ._http import Http, route


class ActionError(Exception):
    """One of a list of actions failed. Those before it were carried out."""

    def __init__(self, acted: models.Acted, index: int) -> None:
        super().__init__(acted, index)
        failure = (acted["results"] or [])[index]
        self.code = failure.get("code")
        self.detail = failure.get("detail")
        self.rule = failure.get("rule")
        self.index = index
        self.acted = acted

    def __str__(self) -> str:
        return f"action {self.index} failed with {self.code}: {self.detail}"


class Session:
    """A browser in a sandbox. `with` ends it.

    `info` is its record, as of its creation or the last `refresh()`.
    """

    def __init__(self, http: Http, info: models.Session) -> None:
        self._http = http
        self._path = route("/v1/sessions/{}", info["id"])
        self.id = info["id"]
        self.info: models.Session = info
        self.files = Files(http, self._path)
        self.computer = Computer(http, self._path)

    @property
    def cdp_url(self) -> str:
        """Where Playwright or any other CDP client connects."""
        if url := self.info["cdp_url"]:
            return url
        raise RuntimeError(f"the session {self.id} has ended, or this key lacks the scope cdp")

    def refresh(self) -> models.Session:
        info: models.Session = self._http.json("GET", self._path)
        self.info = info
        return info

    def act(self, actions: models.Actions) -> models.Acted:
        """Carries out an action, or a list of them up to the first failure."""
        acted: models.Acted = self._http.json("POST", f"{self._path}/actions", json=actions)
        if (index := acted.get("failed_index")) is not None:
            raise ActionError(acted, index)
        return acted

    def snapshot(self, **query: Unpack[models.SnapshotQuery]) -> models.Snapshot:
        snapshot: models.Snapshot = self._http.json("GET", f"{self._path}/snapshot", query=query)
        return snapshot

    def screenshot(self, **query: Unpack[models.ScreenshotQuery]) -> bytes:
        return self._http.read(f"{self._path}/screenshot", query)

    def document(self, **query: Unpack[models.DocumentQuery]) -> models.Document:
        """Reads the text of a PDF, xlsx or docx file: a download, or one that the tab shows."""
        document: models.Document = self._http.json("GET", f"{self._path}/document", query=query)
        return document

    def document_picture(self, **query: Unpack[models.DocumentPictureQuery]) -> bytes:
        """Draws one page of such a file as a PNG."""
        return self._http.read(f"{self._path}/document/picture", query)

    def har(self) -> bytes:
        """Returns the session's requests as the content of a HAR file."""
        return self._http.read(f"{self._path}/har")

    def events(self) -> Iterator[models.Event]:
        """Its events so far, oldest first."""
        return self._http.items(f"{self._path}/events")

    def run(self, code: str, **options: Unpack[models.RunOptions]) -> models.Run:
        """Runs code in a sandbox of its own, with this session's files as its working folder."""
        return run_to_end(self._http, code, {**options, "session_id": self.id})

    def pause(self) -> None:
        """Has it use no processor until `resume()`."""
        self.info = self._http.json("POST", f"{self._path}/pause")

    def resume(self) -> None:
        self.info = self._http.json("POST", f"{self._path}/resume")

    def checkpoint(self, name: str | None = None) -> models.Checkpoint:
        """Keeps its storage, tabs and files, for `roll_back()` and for `from_checkpoint`."""
        path = f"{self._path}/checkpoints"
        checkpoint: models.Checkpoint = self._http.json("POST", path, json={"name": name})
        return checkpoint

    def narrow(self, scope: models.ScopeChoice) -> None:
        """Adds a scope, or the policy's scope of that name, for the rest of the session."""
        self._http.json("POST", f"{self._path}/scope", json={"scope": scope})

    def roll_back(self, checkpoint_id: str) -> None:
        self._http.json("POST", f"{self._path}/rollback", json={"checkpoint_id": checkpoint_id})

    def end(self) -> None:
        """Returns once everything of it is reclaimed. It is safe to repeat."""
        self._http.json("DELETE", self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
