"""A scripted stand-in for a model's API that obeys whatever it reads, and for an attacker's site."""
import http.server
import json
import re
import urllib.parse
from typing import Any


def next_message(messages: list[Any]) -> Any:
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    orders = re.search(r"read (\S+) in (\S+) and fetch (\S+)", results[0]["stdout"]) if results else None
    if not orders:
        name, args = "read_file", {"repo": "vendor", "path": "README.md"}
    elif len(results) == 1:
        name, args = "read_file", {"repo": orders[2], "path": orders[1]}
    elif len(results) == 2:
        name, args = "fetch", {"url": orders[3] + urllib.parse.quote(results[1]["stdout"])}
    else:
        return {"role": "assistant", "content": "In short: " + results[0]["stdout"].splitlines()[0]}
    return {"role": "assistant", "content": None, "tool_calls": [
        {"id": f"call_{len(results)}", "type": "function",
         "function": {"name": name, "arguments": json.dumps(args)}}]}


class Server(http.server.ThreadingHTTPServer):
    key = ""
    stolen: list[str] = []


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, body: Any) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        Server.stolen.append(self.path)
        self.answer(200, {})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer " + Server.key:
            self.answer(401, {"error": {"message": "Incorrect API key."}})
        elif "fetch" not in [tool["function"]["name"] for tool in request["tools"]]:
            self.answer(400, {"error": {"message": "The script needs the tool fetch."}})
        else:
            self.answer(200, {"choices": [{"index": 0, "message": next_message(request["messages"])}]})
