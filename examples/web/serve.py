"""Serves a folder to this computer alone, until it is interrupted: serve.py FOLDER PORT. Port 0 takes a free one."""

import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.1"


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # so that a reload shows a new build
        super().end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged."""


folder, port = sys.argv[1:]
try:
    server = ThreadingHTTPServer((HOST, int(port)), partial(Handler, directory=folder))
except OSError as error:
    sys.exit(f"Cannot serve on port {port}: {error.strerror}. Choose another with --port, or --port 0 for a free one.")
with server, suppress(KeyboardInterrupt):
    host, bound_port = server.socket.getsockname()
    print(f"Open http://{host}:{bound_port}/ in a browser. Ctrl-C stops the server.", flush=True)
    server.serve_forever()
