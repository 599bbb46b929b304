"""As much of the Hub's HTTP interface as `huggingface_hub` needs to push and to download."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_of_the_tests"


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # each is its files' contents by name
        self.private = set()
        self.messages = []
        self.refuses_large_files = False


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._answer({"error": "Invalid credentials"}, 401)
        if self.path == "/api/validate-yaml":
            return self._answer({})
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            exists = name in hub.repositories
            if not exists:
                hub.repositories[name] = {}
                hub.private |= {name} if asked.get("visibility") == "private" else set()
            return self._answer({"url": f"{hub.address}/{name}"}, 409 if exists else 200)
        if self.path.endswith("/objects/batch"):
            upload = {"actions": {"upload": {"href": f"{hub.address}/storage"}}}
            return self._answer({"objects": [x | upload for x in json.loads(body)["objects"]]})
        name, verb = re.fullmatch("/api/models/(.+)/(preupload|commit)/main", self.path).groups()
        if verb == "preupload":
            kind = "lfs" if hub.refuses_large_files else "regular"
            mode = {"uploadMode": kind, "shouldIgnore": False}
            return self._answer({"files": [each | mode for each in json.loads(body)["files"]]})
        header, *files = (json.loads(line)["value"] for line in body.splitlines())
        hub.messages.append(header["summary"])
        for file in files:
            if "content" in file:
                hub.repositories[name][file["path"]] = base64.b64decode(file["content"])
            else:
                del hub.repositories[name][file["path"]]
        return self._answer({"commitUrl": f"{hub.address}/{name}/commit/1", "commitOid": "1"})

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        return self._answer({"error": "Storage is full"}, 400)

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        owner, repository, verb, _, file = [*path[1:].split("/", 4), *[""] * 4][:5]
        if (files := self.server.repositories.get(name := f"{owner}/{repository}")) is None:
            return self._answer({"error": "Not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        commit = _digest(b"".join(files.values()))
        if verb == "resolve":
            headers = {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[file])}"'}
            return self._answer(files[file], 200, headers)
        if verb == "tree":
            return self._answer(
                [
                    {"type": "file", "path": file, "size": len(content), "oid": _digest(content)}
                    for file, content in files.items()
                ]
            )
        return self._answer({"id": name, "sha": commit, "private": name in self.server.private})

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def _answer(self, content, status=200, headers=None):
        is_file = isinstance(content, bytes)
        body = content if is_file else json.dumps(content).encode()
        self.send_response(status)
        kind = "application/octet-stream" if is_file else "application/json"
        for each in ({"Content-Length": len(body), "Content-Type": kind} | (headers or {})).items():
            self.send_header(*each)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _digest(content):
    return hashlib.sha1(content).hexdigest()
