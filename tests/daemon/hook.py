"""A real HTTP server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = "hang up"


class Hook(ThreadingHTTPServer):
    """Keeps what is posted, and gives the answers in turn. None hangs.

    After those it gives answer(body), which a test may replace. accepted has what got a 200.
    """

    def __init__(self, answers=(), content=b"", port=0):
        self.posts = []
        self.accepted = []
        self.released = threading.Event()
        self.answer = lambda body: 200
        answers = list(answers)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                answer = answers.pop(0) if answers else self.answer(body)
                self.posts.append((dict(handler.headers), body))
                if answer == 200:
                    self.accepted.append(body)
                if answer is None:
                    self.released.wait()
                if answer != HANG_UP:
                    handler.send_response(answer or 200)
                    handler.end_headers()

            def do_GET(handler):
                handler.send_response(200)
                handler.send_header("Content-Length", str(len(content)))
                handler.end_headers()
                handler.wfile.write(content)

            def log_message(handler, *_):
                pass

        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
