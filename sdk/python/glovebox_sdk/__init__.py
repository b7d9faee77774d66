"""A client for Glovebox. The module `glovebox` is another one, for code inside a sandbox."""

from . import models
from ._client import Glovebox
from ._code import Kernel
from ._computer import Computer
from ._files import Files
from ._http import GloveboxError, route
from ._secrets import Secrets
from ._session import ActionError, Session
from ._tools import ToolError, Tools

__all__ = [
    "ActionError",
    "Computer",
    "Files",
    "Glovebox",
    "GloveboxError",
    "Kernel",
    "Secrets",
    "Session",
    "ToolError",
    "Tools",
    "models",
    "route",
]
