"""Lets a computer-use model drive a session."""

from . import models
from ._http import Http


class Computer:
    """Takes a model's actions as they come: as its provider's SDK has them, or as dictionaries.

    Each method returns the screen afterwards. If an action fails, its result has `failed_index`
    and `results`, which are for the model to read. Pass `confirmed=True` only once the user has
    agreed to an action for which the provider asks for confirmation.
    """

    def __init__(self, http: Http, session_path: str) -> None:
        self._http = http
        self._path = f"{session_path}/computer"

    def screenshot(self) -> models.ComputerResult:
        """Takes a screenshot. Its `width` and `height` are the size to tell the model."""
        return self._send({})

    def anthropic(self, tool_use: object) -> models.ComputerResult:
        """Carries out a `tool_use` block, or its `input`."""
        return self._send({"anthropic": _plain(tool_use)})

    def openai(self, computer_call: object, *, confirmed: bool = False) -> models.ComputerResult:
        """Carries out a `computer_call` item, or one of its actions."""
        return self._send({"openai": _plain(computer_call), "confirmed": confirmed})

    def gemini(self, function_call: object, *, confirmed: bool = False) -> models.ComputerResult:
        """Carries out a function call."""
        return self._send({"gemini": _plain(function_call), "confirmed": confirmed})

    def _send(self, request: dict[str, object]) -> models.ComputerResult:
        result: models.ComputerResult = self._http.json("POST", self._path, json=request)
        return result


def _plain(value: object) -> object:
    """All three providers' SDKs return Pydantic models."""
    dump = getattr(value, "model_dump", None)
    return dump(mode="json", exclude_none=True) if dump else value
