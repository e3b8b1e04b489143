"""A whole Lunette client: msgpack-RPC on a Unix socket, one request at a time."""
import socket
from pathlib import Path
from typing import Any

import msgpack  # type: ignore[import]


class Agent:
    def __init__(self, path: Path, token: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.replies = msgpack.Unpacker(self.socket.makefile("rb", buffering=0))
        self.last_id = 0
        self.identity = self.request("hello", token=token)

    def request(self, method: str, **params: Any) -> Any:
        self.last_id += 1
        self.socket.sendall(msgpack.packb([0, self.last_id, method, [params]]))
        _, _, error, result = next(self.replies)
        if error:
            raise RuntimeError(f"{method}: {error[1]}")
        return result

    def call(self, capability: str, **args: Any) -> Any:
        return self.request("call", capability=capability, args=args)
