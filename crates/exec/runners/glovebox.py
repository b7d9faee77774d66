"""Calls the tools that this run was granted."""

import hmac
import json
import os
import socket
import struct
from typing import Any

from glovebox_json import exact, to_line


class HostError(Exception):
    """A call failed. `code` is the stable name of the reason."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"{code}: {detail}")
        self.code = code


def call(tool: str, /, **arguments: object) -> Any:
    """Calls a tool, and returns its result."""
    key = bytes.fromhex(os.environ["GLOVEBOX_HOST_KEY"])
    request = to_line({"tool": tool, "arguments": exact(arguments)})
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(os.environ["GLOVEBOX_HOST_SOCKET"])
        with host.makefile("rb") as answers:

            def read(length: int) -> bytes:
                data = answers.read(length)
                if len(data) < length:
                    raise HostError("disconnected", "the host's answer did not arrive whole")
                return data

            challenge = read(16)

            def sign(sequence: int, message: bytes) -> bytes:
                return hmac.digest(key, challenge + struct.pack("<Q", sequence) + message, "sha256")

            host.sendall(struct.pack("<I", len(request)) + sign(0, request) + request)
            length, tag = struct.unpack("<I32s", read(36))
            message = read(length)
    if not hmac.compare_digest(tag, sign(1, message)):
        raise HostError("forged", "the answer is not the host's")
    answer = json.loads(message)
    if "error" in answer:
        raise HostError(**answer["error"])
    return answer["result"]


def act(type: str, **fields: object) -> Any:
    """Carries out an action in the session's browser."""
    return call("browser_action", type=type, **fields)


def snapshot(**query: object) -> Any:
    """Describes the session's current tab."""
    return call("browser_snapshot", **query)
