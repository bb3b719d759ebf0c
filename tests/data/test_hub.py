"""The real `datasets` and Hub clients against a loopback server."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.data.corpora import refusal

COMMIT = "a" * 40
CONFIGS = "- {config_name: de-en, data_dir: de-en}\n- {config_name: en-fr, data_dir: en-fr}\n"
FILES = {
    "README.md": f"---\nconfigs:\n{CONFIGS}---\n",
    "de-en/train.jsonl": '{"translation": {"de": "Hund", "en": "dog"}}\n',
    "de-en/validation.jsonl": '{"translation": {"de": "Katze", "en": "cat"}}\n',
    "en-fr/train.jsonl": '{"translation": {"fr": "chien", "en": "dog"}}\n',
}
ENTRIES = [{"type": "directory", "path": name, "oid": COMMIT} for name in ("de-en", "en-fr")]
ENTRIES += [{"type": "file", "path": name, "oid": COMMIT, "size": len(text)} for name, text in FILES.items()]

# The clients read their endpoint when imported, hence a process of their own.
CLIENT = """
import json, sys, time
import datasets
from hf_ka.data import load_parallel
from hf_ka.errors import HfKaError
datasets.config.USE_PARQUET_EXPORT = False  # it asks another host
time.sleep = lambda seconds: None  # between retries
for line in sys.stdin:
    arguments, options = json.loads(line)
    try:
        print(json.dumps(load_parallel(*arguments, **options)[:]["translation"]), flush=True)
    except HfKaError as error:
        print(json.dumps(str(error)), flush=True)
"""


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body="", **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        headers |= {"Content-Length": len(data), "ETag": hashlib.sha1(data).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def do_GET(self):
        url = urlsplit(self.path)
        owner, name, action, _, path = [*unquote(url.path).partition("datasets/")[2].split("/", 4), "", "", "", ""][:5]
        if name == "gated":
            self.reply(403, X_Error_Code="GatedRepo")
        elif name != "corpus":
            self.reply(401, X_Error_Code="RepoNotFound")
        elif action == "resolve":
            self.reply(200, FILES[path]) if path in FILES else self.reply(404, X_Error_Code="EntryNotFound")
        elif action == "paths-info":
            wanted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            self.reply(200, [entry for entry in ENTRIES if entry["path"] in wanted])
        elif action == "tree":
            deep = "recursive=true" in url.query.lower()
            below = [entry for entry in ENTRIES if entry["path"].startswith(path and path + "/")]
            self.reply(200, [entry for entry in below if deep or entry["path"].rpartition("/")[0] == path])
        else:
            self.reply(200, {"id": f"{owner}/{name}", "sha": COMMIT})

    do_HEAD = do_POST = do_GET


@contextmanager
def client(port, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": os.path.abspath("home"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "NO_PROXY": "127.0.0.1",
        **settings,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLIENT], env=environment, text=True, **pipes) as process:

        def ask(*arguments, **options):
            print(json.dumps([arguments, options]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def test_configs_splits_the_cache_and_each_kind_of_failure():
    dog = [{"en": "dog", "de": "Hund"}]
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server, client(server.server_port) as ask:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        assert ask("me/corpus", "en", "de") == dog
        assert ask("me/corpus", "en", "de", config="de-en", split="validation") == [{"en": "cat", "de": "Katze"}]
        assert "it has 'de-en', 'en-fr'" in ask("me/corpus", "en", "ru")
        assert "no config 'de'; it has 'de-en', 'en-fr'" in ask("me/corpus", "en", "de", config="de")
        assert "it has 'train', 'validation'" in ask("me/corpus", "en", "de", split="test")
        assert "is gated" in ask("me/gated", "en", "de")
        assert "Check the name" in ask("me/typo", "en", "de")
        assert ask("me/corpus", "French", "en") == [{"en": "dog", "French": "chien"}]
        server.shutdown()
        server.server_close()
        assert "Check the network" in ask("me/other", "en", "de")
        with client(server.server_port, HF_HUB_OFFLINE="1") as ask_offline:
            assert ask_offline("me/corpus", "en", "de", config="de-en") == dog
            assert ask_offline("me/corpus", "en", "de") == dog


def test_offline_mode_is_named():
    assert "offline mode is on" in refusal("me/corpus")
