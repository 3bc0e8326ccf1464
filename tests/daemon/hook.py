"""A real HTTP server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    """Keeps what is posted, and gives the answers in turn and then 200. None hangs."""

    def __init__(self, answers=(), content=b""):
        self.posts, self.released, answers = [], threading.Event(), list(answers)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                self.posts.append((dict(handler.headers), body))
                if (answer := answers.pop(0) if answers else 200) is None:
                    self.released.wait()
                handler.send_response(answer or 200)
                handler.end_headers()

            def do_GET(handler):
                handler.send_response(200)
                handler.send_header("Content-Length", str(len(content)))
                handler.end_headers()
                handler.wfile.write(content)

            def log_message(handler, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
