"""As much of the Hugging Face Hub's HTTP interface as uploading and loading a kernel use."""

import base64
import contextlib
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import unquote, urlsplit

TOKEN = "hf_for_the_mock"


def commit_id(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


def blob_id(path, content):
    """The Hub keeps libraries in LFS, and other files in git."""
    if path.endswith(".so"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST" and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        repo = r"kernels/(?P<repo>[^/]+/[^/]+?)"
        for pattern, answer in {
            r"/api/repos/create": self.create,
            rf"/api/{repo}/refs": self.refs,
            rf"/api/{repo}/branch/(?P<name>[^/]+)": self.branch,
            rf"/api/{repo}(/revision/(?P<name>[^/]+))?": self.info,
            rf"/api/{repo}/tree/(?P<name>[^/]+)/?(?P<under>.*)": self.tree,
            rf"/api/{repo}/preupload/(?P<name>[^/]+)": self.preupload,
            rf"/api/{repo}/commit/(?P<name>[^/]+)": self.commit,
            rf"/{repo}\.git/info/lfs/objects/batch": self.lfs_batch,
            rf"/{repo}/resolve/(?P<name>[^/]+)/(?P<path>.+)": self.resolve,
            r"/lfs/(?P<oid>\w+)": self.lfs_put,
        }.items():
            if match := re.fullmatch(pattern, urlsplit(self.path).path):
                return answer(**{k: unquote(v) for k, v in match.groupdict().items() if v})
        return self.reply({"error": "no such page"}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def reply(self, answer, status=200, headers=None):
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def files(self, repo, name):
        branches = self.server.repos[repo]
        return next(files for each, files in branches.items() if name in (each, commit_id(files)))

    def create(self):
        asked = json.loads(self.body)
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in self.server.repos else 200
        self.server.repos.setdefault(repo, {"main": {}})
        self.server.created.setdefault(repo, asked)
        self.reply({"url": f"{self.server.url}/{asked['type']}s/{repo}"}, status)

    def refs(self, repo):
        branches = [
            {"name": name, "ref": f"refs/heads/{name}", "targetCommit": commit_id(files)}
            for name, files in self.server.repos[repo].items()
        ]
        self.reply({"branches": branches, "converts": [], "tags": []})

    def branch(self, repo, name):
        self.server.repos[repo][name] = dict(self.files(repo, "main"))
        self.reply({})

    def info(self, repo, name="main"):
        self.reply({"id": repo, "sha": commit_id(self.files(repo, name))})

    def tree(self, repo, name, under=""):
        entries = {}
        for path, content in self.files(repo, name).items():
            if not path.startswith(under):
                continue
            entry = {"type": "file", "path": path, "size": len(content)}
            parts, depth = path.split("/"), len(under.split("/")) + 1 if under else 1
            if "recursive=true" not in self.path.lower() and len(parts) > depth:
                entry = {"type": "directory", "path": "/".join(parts[:depth])}
            entries[entry["path"]] = {**entry, "oid": blob_id(path, content)}
        self.reply(list(entries.values()))

    def preupload(self, repo, name):
        files, answers = self.files(repo, name), []
        for path in (each["path"] for each in json.loads(self.body)["files"]):
            mode = "lfs" if path.endswith(".so") else "regular"
            known = blob_id(path, files[path]) if path in files else None
            answers.append({"path": path, "uploadMode": mode, "shouldIgnore": False, "oid": known})
        self.reply({"files": answers})

    def lfs_batch(self, repo):
        objects = [
            {**each, "actions": {"upload": {"href": f"{self.server.url}/lfs/{each['oid']}"}}}
            for each in json.loads(self.body)["objects"]
        ]
        self.reply({"objects": objects})

    def lfs_put(self, oid):
        self.server.lfs[oid] = self.body
        self.reply({})

    def commit(self, repo, name):
        files = self.files(repo, name)
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.lfs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        self.server.commits += 1
        oid = commit_id(files)
        self.reply(
            {"commitOid": oid, "commitUrl": f"{self.server.url}/kernels/{repo}/commit/{oid}"}
        )

    def resolve(self, repo, name, path):
        files = self.files(repo, name)
        headers = {"X-Repo-Commit": commit_id(files)}
        if path not in files:
            return self.reply({}, 404, {**headers, "X-Error-Code": "EntryNotFound"})
        return self.reply(files[path], 200, {**headers, "ETag": blob_id(path, files[path])})


@contextlib.contextmanager
def mock_hub(home):
    """Yields the server, whose `env` sends a client to it and `repos` holds branches of files."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.repos, server.created, server.lfs, server.commits = {}, {}, {}, 0
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
