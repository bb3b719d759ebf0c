"""As much of the Hub's HTTP interface as the real client uses to push and download a model, in memory."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_MadeUpForTheLoopbackServer0123456789"
USER = "me"


class Refusal(Exception):
    def __init__(self, status, code=""):
        self.status, self.code = status, code


def is_large(name):
    return name.endswith((".safetensors", ".spm", ".model"))


def object_id(name, data):
    blob = b"blob %d\0" % len(data) + data
    return hashlib.sha256(data).hexdigest() if is_large(name) else hashlib.sha1(blob).hexdigest()


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)  # files by commit
    messages: list = field(default_factory=list)
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)

    def __post_init__(self):
        self.commit({".gitattributes": b"*.safetensors filter=lfs\n"}, "initial commit")
        self.messages.clear()

    def commit(self, files, message, branch="main"):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha], self.branches[branch] = files, sha
        self.messages.append(message)
        return sha

    def resolve(self, revision):
        if (sha := {**self.tags, **self.branches}.get(revision, revision)) not in self.commits:
            raise Refusal(404, "RevisionNotFound")
        return sha

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs = {}, {}
        self.received = []  # every address and body, and every file decoded
        self.uploads = []  # the names in each commit
        self.broken = None  # requests whose path holds this text fail

    def seed(self, repo_id, folder, license=None, **options):
        """Someone else's model."""
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        card = {"README.md": f"---\nlicense: {license}\n---\n".encode()} if license else {}
        self.repos[repo_id] = Repo(**options)
        return self.repos[repo_id].commit(files | card, "seed")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def serve(self):
        path = urlsplit(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received += [self.path.encode(), self.body]
        self.is_user, self.extra = self.headers.get("Authorization") == f"Bearer {TOKEN}", {}
        try:
            if self.server.broken and self.server.broken in path:
                raise Refusal(507)
            if self.command == "POST" and not self.is_user:
                raise Refusal(401)
            found = [(action, match) for pattern, action in ROUTES if (match := re.fullmatch(pattern, path))]
            if not found:
                raise Refusal(404)
            status, reply = 200, found[0][0](self, *(unquote(part) for part in found[0][1].groups() if part))
        except Refusal as refusal:
            status, reply = refusal.status, {"error": f"refused with {refusal.status}"}
            self.extra["X-Error-Code"] = refusal.code
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **self.extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def repo(self, name):
        repo = self.server.repos.get(name)
        if repo is None or (repo.private and not self.is_user):
            raise Refusal(404 if self.is_user else 401, "RepoNotFound")
        return repo

    def create(self):
        wanted = json.loads(self.body)
        if wanted["organization"] not in (None, USER):
            raise Refusal(403)
        name = f"{USER}/{wanted['name']}"
        self.server.repos.setdefault(name, Repo(private=wanted.get("visibility") == "private"))
        return {"url": f"{self.server.url}/{name}"}

    def info(self, name, revision="main"):
        repo, siblings = self.repo(name), []
        for path, data in repo.files(revision).items():
            oid = object_id(path, data)
            large = {"lfs": {"sha256": oid, "size": len(data), "pointerSize": 130}, "blobId": "0" * 40}
            siblings.append({"rfilename": path, **(large if is_large(path) else {"blobId": oid})})
        return {"id": name, "sha": repo.resolve(revision), "private": repo.private, "siblings": siblings}

    def tree(self, name, revision):
        files = self.repo(name).files(revision)
        return [{"type": "file", "path": p, "oid": object_id(p, data), "size": len(data)} for p, data in files.items()]

    def no_entry(self, name):
        raise Refusal(404, "EntryNotFound")

    def refs(self, name):
        def listed(refs):
            return [{"name": ref, "ref": ref, "targetCommit": sha} for ref, sha in refs.items()]

        return {"branches": listed(self.repo(name).branches), "tags": listed(self.repo(name).tags), "converts": []}

    def branch(self, name, branch):
        self.repo(name).branches[branch] = self.repo(name).resolve("main")
        return {}

    def tag(self, name, revision):
        repo, tag = self.repo(name), json.loads(self.body)["tag"]
        if tag in repo.tags:
            raise Refusal(409)
        repo.tags[tag] = repo.resolve(revision)
        return {}

    def preupload(self, name, revision):
        self.repo(name).resolve(revision)
        modes = {
            file["path"]: "lfs" if is_large(file["path"]) else "regular" for file in json.loads(self.body)["files"]
        }
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for one in (one for one in objects if one["oid"] not in self.server.blobs):
            one["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{one['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def put(self, oid):
        self.server.blobs[oid] = self.body
        return {}

    def commit(self, name, branch):
        repo, (header, *changes) = self.repo(name), map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", repo.resolve(branch)) != repo.branches[branch]:
            raise Refusal(412)
        files = dict(repo.files(branch))
        for kind, value in ((change["key"], change["value"]) for change in changes):
            if kind == "deletedFile":
                del files[value["path"]]
            else:
                data = self.server.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                files[value["path"]] = data
                self.server.received.append(data)
        self.server.uploads.append({change["value"]["path"] for change in changes})
        sha = repo.commit(files, header["value"]["summary"], branch)
        return {"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"}

    def download(self, name, revision, path):
        repo = self.repo(name)
        if repo.gated:
            raise Refusal(401, "GatedRepo")
        self.extra["X-Repo-Commit"] = repo.resolve(revision)
        if (data := repo.files(revision).get(path)) is None:
            raise Refusal(404, "EntryNotFound")
        self.extra["ETag"] = f'"{object_id(path, data)}"'
        return data


MODEL = "/api/models/([^/]+/[^/]+)"
ROUTES = [
    ("/api/repos/create", Handler.create),
    ("/api/validate-yaml", lambda handler: {}),
    (f"{MODEL}(?:/revision/(.+))?", Handler.info),
    (f"{MODEL}/tree/([^/]+)/?", Handler.tree),
    (f"{MODEL}/tree/.+", Handler.no_entry),
    (f"{MODEL}/refs", Handler.refs),
    (f"{MODEL}/branch/(.+)", Handler.branch),
    (f"{MODEL}/tag/(.+)", Handler.tag),
    (f"{MODEL}/preupload/(.+)", Handler.preupload),
    (f"{MODEL}/commit/(.+)", Handler.commit),
    (r".+\.git/info/lfs/objects/batch", Handler.batch),
    ("/blobs/(.+)", Handler.put),
    ("/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", Handler.download),
]
