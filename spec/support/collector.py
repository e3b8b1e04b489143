"""An OTLP/HTTP collector. It answers with the status and any body in the file $STATUS, and prints what
it takes."""
import json
import os
import sys

import mock_server


class Handler(mock_server.Handler):
    def do_POST(self):
        request = json.loads(b"".join(self.pieces()))
        with open(os.environ["STATUS"]) as file:
            status, _, body = (file.read() or "503").partition(" ")
        if status == "200":
            seen = {"request": request, "target": self.path, "headers": dict(self.headers)}
            print(json.dumps(seen), flush=True)
        self.answer((body or "{}").encode(), int(status))


mock_server.listen(Handler, sys.argv[1:])
