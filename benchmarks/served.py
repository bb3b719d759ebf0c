"""A served teacher against the ideal for its concurrency, and what it asks again after a kill.

    python -m benchmarks.served

The server runs here, on the loopback interface, and answers each request after a fixed delay.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class SlowServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.delay = delay
        self.asked: list[str] = []

    def handle_error(self, *_: object) -> None:
        """A killed client breaks its connections."""


class Handler(BaseHTTPRequestHandler):
    server: SlowServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        source = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        self.server.asked.append(source)
        time.sleep(self.server.delay)

        reply = json.dumps({"choices": [{"message": {"content": source.upper()}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def translate(url: str, model: str, concurrency: int, count: int) -> float:
    """The seconds that `count` translations take."""
    import torch

    from hf_ka import Teacher
    from hf_ka.models.directions import Direction

    sources = [f"Sentence {number}." for number in range(count)]
    with Teacher(model, endpoint=url, concurrency=concurrency, prompt="{source}").loaded(
        torch.device("cpu")
    ) as teacher:
        started = time.perf_counter()
        outputs = teacher.translate(Direction("en", "de"), sources)
        seconds = time.perf_counter() - started

    assert outputs == [source.upper() for source in sources]
    return seconds


def repeated_after_kill(server: SlowServer, concurrency: int, count: int) -> int:
    """Kill a client half way, translate everything again, and count the requests that came twice."""
    server.asked.clear()
    work = (server.url, "killed", concurrency, count)
    client = multiprocessing.get_context("spawn").Process(target=translate, args=work)
    client.start()
    while client.is_alive() and len(server.asked) < count // 2:
        time.sleep(0.01)
    client.kill()
    client.join()
    assert count // 2 <= len(server.asked) < count, "the kill did not come in the middle"

    translate(*work)
    return len(server.asked) - count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--delay", type=float, default=0.5, help="seconds a request")
    parser.add_argument("--rounds", type=int, default=20, help="requests for each place in flight")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 8, 32])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache, SlowServer(options.delay) as server:
        os.environ |= {"HF_ASSETS_CACHE": cache, "TQDM_DISABLE": "1", "no_proxy": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, daemon=True).start()

        for concurrency in options.concurrency:
            count = concurrency * options.rounds
            seconds = translate(server.url, f"timed-{concurrency}", concurrency, count)
            ratio = seconds / (options.rounds * options.delay)
            print(f"Concurrency {concurrency}: {count} requests in {seconds:.2f} s, {ratio:.3f} times the ideal")

        concurrency = max(options.concurrency)
        count = concurrency * options.rounds
        repeated = repeated_after_kill(server, concurrency, count)
        print(f"Killed and resumed: {repeated} of {count} requests repeated, with at most {concurrency} in flight")


if __name__ == "__main__":
    main()
