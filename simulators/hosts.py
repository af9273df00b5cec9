"""A local server that imitates GitHub and Mendeley Data, for testing the downloads.

    python -m simulators.hosts DESIGN.csv AUDIO_FOLDER

serves those recordings in the English corpus's layout, and prints the variables to export.
"""

import hashlib
import io
import json
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import soundfile

from dalt_eval.sources import corpus, pvqd

CORPUS_ROOT = "speech-intelligibility-DRT/data-16kHz"


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    breaks_off: bool = False


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def lfs_pointer(content):
    oid = hashlib.sha256(content).hexdigest()
    text = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    return text.encode()


def json_reply(value):
    return Reply(json.dumps(value).encode())


class Hosts(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HostsHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = {}  # the reply to each path, with its query
        # A request whose path contains one of these keys takes the next of that key's replies.
        self.faults = defaultdict(list)
        self.requests = []  # the path and the headers of every request so far

    @property
    def environment(self):
        return {
            "DALT_GITHUB_API_URL": f"{self.url}/api",
            "DALT_GITHUB_RAW_URL": f"{self.url}/raw",
            "DALT_GITHUB_LFS_URL": f"{self.url}/lfs",
            "DALT_MENDELEY_URL": f"{self.url}/mendeley",
            "no_proxy": "127.0.0.1",
        }

    def asked(self, part=""):
        return [path for path, _ in self.requests if part in path]

    def add_commit(self, repository, commit, files, *, lfs=(), max_entries=100_000):
        """Serve a commit as the head of a repository. `files` has the bytes for each path."""
        blobs = {path: lfs_pointer(data) if path in lfs else data for path, data in files.items()}
        for path, blob in blobs.items():
            self.replies[f"/raw/{repository}/{commit}/{path}"] = Reply(blob)
        for path in lfs:
            self.replies[f"/lfs/{repository}/{commit}/{path}"] = Reply(files[path])
        api = f"/api/repos/{repository}"
        self.replies[f"{api}/commits?per_page=1"] = json_reply([{"sha": commit}])
        self._add_tree(f"{api}/git/trees", commit, blobs, max_entries)

    def add_corpus(self, design, audio_folder):
        """Serve a design and its recordings, turned into WAV, as the English corpus."""
        files = {"test_design.csv": design.read_bytes().replace(b".flac", b".wav")}
        for path in audio_folder.iterdir():
            wav = io.BytesIO()
            soundfile.write(wav, *soundfile.read(path, dtype="int16"), format="WAV")
            files[f"test-data/{path.stem}.wav"] = wav.getvalue()
        files = {f"{CORPUS_ROOT}/English/{name}": content for name, content in files.items()}
        self.add_commit(corpus.REPOSITORY, corpus.COMMITS[0], files)

    def add_pvqd(self, audio, ratings, version=4):
        listed, site = [], f"/mendeley/public-files/datasets/{pvqd.DATASET}/files"
        for folder_id, files in ((pvqd.AUDIO_FOLDER_ID, audio), (pvqd.RATINGS_FOLDER_ID, ratings)):
            for name, content in files.items():
                file_id, sha256 = f"id-{len(listed)}", hashlib.sha256(content).hexdigest()
                listed.append(
                    {"id": file_id, "filename": name, "folder_id": folder_id, "size": len(content)}
                    | {"content_details": {"id": "another", "sha256_hash": sha256}}
                )
                moved = Reply(status=302, headers={"Location": f"/bucket/{file_id}"})
                self.replies[f"{site}/{file_id}/file_downloaded"] = moved
                self.replies[f"/bucket/{file_id}"] = Reply(content)
        listing = json_reply({"version": version, "files": listed})
        self.replies[f"/mendeley/public-api/datasets/{pvqd.DATASET}?version=4"] = listing

    def _add_tree(self, trees, tree_id, blobs, max_entries):
        own, below, folders = [], [], defaultdict(dict)
        for path, blob in blobs.items():
            name, slash, rest = path.partition("/")
            if slash:
                folders[name][rest] = blob
            else:
                entry = {"path": path, "mode": "100644", "type": "blob"}
                own.append(entry | {"sha": blob_id(blob), "size": len(blob)})
        for name, content in folders.items():
            sha = blob_id(f"{tree_id}/{name}".encode())
            own.append({"path": name, "mode": "040000", "type": "tree", "sha": sha})
            entries = self._add_tree(trees, sha, content, max_entries)
            below += [entry | {"path": f"{name}/{entry['path']}"} for entry in entries]
        for query, entries in (("", own), ("?recursive=1", own + below)):
            listing = {"tree": entries[:max_entries], "truncated": len(entries) > max_entries}
            self.replies[f"{trees}/{tree_id}{query}"] = json_reply(listing)
        return own + below

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            raise


class _HostsHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path = unquote(self.path)
        self.server.requests.append((path, self.headers))
        faults = [queue for part, queue in self.server.faults.items() if part in path and queue]
        reply = faults[0].pop(0) if faults else self.server.replies.get(path, Reply(status=404))
        self.send_response(reply.status)
        # To imitate a download that breaks off, promise one more byte than is sent.
        length = len(reply.body) + 1 if reply.breaks_off else len(reply.body)
        for name, value in {"Content-Length": length, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)
        self.close_connection |= reply.breaks_off

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with Hosts() as hosts:
        threading.Thread(target=hosts.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hosts
        finally:
            hosts.shutdown()


if __name__ == "__main__":
    with Hosts() as server:
        server.add_corpus(Path(sys.argv[1]), Path(sys.argv[2]))
        print("export", *(f"{name}={url}" for name, url in server.environment.items()), flush=True)
        server.serve_forever()
