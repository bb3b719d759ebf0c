"""A chat server on the loopback interface that knows the toy grammar, and fails as a test tells it to."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.tiny import sentences

GERMAN = dict(zip(sentences("en"), sentences("de"), strict=True))


def completion(content, finish_reason="stop", **message):
    """A reply without `usage`, as some servers send it."""
    return 200, {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]}


def translating(source):
    return completion(GERMAN.get(source, "Nichts."))


class ChatServer(ThreadingHTTPServer):
    """`reply(source)` gives the status and the body of each response."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.path = "/v1/chat/completions"  # all else gets a 404
        self.reply = translating
        self.delay = 0.0
        self.sources, self.bodies, self.headers = [], [], []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        source = body["messages"][0]["content"].rpartition("\n\n")[2]
        with server.lock:
            server.sources.append(source)
            server.bodies.append(body)
            server.headers.append(dict(self.headers))
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            status, reply = server.reply(source) if self.path == server.path else (404, {})

        time.sleep(server.delay)
        with server.lock:
            server.in_flight -= 1
        if status is None:  # the connection breaks
            return

        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(data)
