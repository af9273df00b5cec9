"""A Hugging Face Hub on the loopback address, serving local folders as repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

COMMIT = "c" * 40  # the commit of every repository's main branch


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # a folder for each model's name
        self.refusals = {}  # for a model's name, the status and headers that its files get
        self.cut_off = set()  # the names of files whose download breaks off
        self.gives_sizes = True  # a mirror may list a model's files without their sizes
        self.requests = []  # every path that was asked for


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, hub = urlsplit(self.path).path, self.server
        hub.requests.append(path)
        info = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/(\w+))?", path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/(\w+)/(.+)", path)
        name = (info or file or [None, None])[1]
        if name not in hub.repositories:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        folder = hub.repositories[name]
        if info:  # the real Hub lists a gated model's files to anyone
            sizes = {p.name: p.stat().st_size for p in folder.iterdir()}
            tree = [{"type": "file", "path": f, "size": n, "oid": "0"} for f, n in sizes.items()]
            files = [
                {"rfilename": f, "size": n if hub.gives_sizes else None} for f, n in sizes.items()
            ]
            model = {"id": name, "sha": _commit(info[3]), "siblings": files}
            return self.reply(200, json.dumps(tree if info[2] == "tree" else model).encode(), {})
        if name in hub.refusals:
            status, headers = hub.refusals[name]
            return self.reply(status, b"", headers)
        content = (folder / file[3]).read_bytes()
        headers = {"X-Repo-Commit": _commit(file[2]), "ETag": hashlib.sha256(content).hexdigest()}
        return self.reply(
            200,
            content[:3] if file[3] in hub.cut_off and self.command == "GET" else content,
            headers,
        )

    do_HEAD = do_GET

    def reply(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def _commit(revision):
    return COMMIT if revision in (None, "main") else revision


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()
