"""A small git server: `git http-backend` behind TLS and a token, on loopback."""
import base64
import http.server
import os
import ssl
import subprocess
import threading
from pathlib import Path


def start(root: Path, token: str, certificate: Path, key: Path) -> int:
    """Serves the repositories in `root` until the program ends, and returns the port."""
    login = "Basic " + base64.b64encode(f"bot:{token}".encode()).decode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, format: str, *arguments: object) -> None:
            pass

        def serve(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Authorization") != login:
                self.send_error(401)
                return
            path, _, query = self.path.partition("?")
            answer = subprocess.check_output(["git", "http-backend"], input=body, env={
                "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "bot", "REQUEST_METHOD": self.command, "PATH_INFO": path,
                "QUERY_STRING": query, "CONTENT_TYPE": self.headers.get("Content-Type", "")})
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer.partition(b"\r\n\r\n")[2])))
            self.flush_headers()
            self.wfile.write(answer)

        do_GET = do_POST = serve

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
