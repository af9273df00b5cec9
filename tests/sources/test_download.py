"""Faults of the network and the hosts, met through `dalt fetch corpus`."""

import email.utils
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from dalt_eval.sources import corpus
from simulators.hosts import CORPUS_ROOT, Reply, blob_id, lfs_pointer

FOLDER = Path("data/corpus/en")
ODD_NAME = "a b#%é.wav" if sys.platform == "win32" else "a b#%é?.wav"
FILES = {f"test-data/word_{n}.wav": b"audio %d" % n * 50 for n in range(8)} | {
    f"test-data/{ODD_NAME}": b"odd name",
    "test_design.csv": b"filename,target\n",
}


def publish(hosts, files=FILES, lfs=(), **options):
    root = f"{CORPUS_ROOT}/English"
    files = {f"{root}/{name}": content for name, content in files.items()}
    lfs = [f"{root}/{name}" for name in lfs]
    hosts.add_commit(corpus.REPOSITORY, corpus.COMMITS[0], files, lfs=lfs, **options)


def on_disk():
    paths = [path for path in FOLDER.rglob("*") if path.is_file()]
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def pauses(monkeypatch):
    """The downloader's waits, which move the clock on and take no time."""
    waited, wait, monotonic = [], threading.Event.wait, time.monotonic

    def skip(event, seconds=None):
        # Other libraries' threads wait too: tqdm leaves one that wakes every ten seconds.
        if not seconds or sys._getframe(1).f_globals["__name__"] != "dalt_eval.sources.download":
            return wait(event, seconds)
        waited.append(seconds)
        return event.is_set()

    monkeypatch.setattr(threading.Event, "wait", skip)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(waited))
    return waited


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_server_lists_the_ids_that_git_gives():
    git = subprocess.run(["git", "hash-object", "--stdin"], input=b"\0RIFF", capture_output=True)
    assert git.stdout.decode().strip() == blob_id(b"\0RIFF")


def test_one_listing_serves_all_files_and_a_rerun_needs_no_network(dalt, hosts):
    publish(hosts)
    assert dalt("fetch", "corpus").code == 0
    assert on_disk() == FILES
    assert len(hosts.asked("/api/")) == 1
    assert hosts.asked()[-1].endswith("test_design.csv")
    hosts.requests.clear()
    assert dalt("fetch", "corpus").code == 0
    assert not hosts.asked()


FAULTS = {
    "broken off": Reply(b"audio 5", breaks_off=True),
    "other content": Reply(b"audio 6" * 50),
    "too long": Reply(FILES["test-data/word_5.wav"] + b"!" * 1_000_000),
    "server error": Reply(status=503),
    "not gzip": Reply(b"plain", headers={"Content-Encoding": "gzip"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(dalt, hosts, fault):
    publish(hosts)
    hosts.faults["word_5"] = [FAULTS[fault]] * 3
    assert dalt("fetch", "corpus").code == 0
    assert on_disk() == FILES


@pytest.mark.parametrize("reply", [*FAULTS.values(), Reply(status=404)], ids=[*FAULTS, "gone"])
def test_a_lasting_fault_leaves_only_whole_files_and_a_rerun_finishes(dalt, hosts, reply):
    publish(hosts)
    hosts.faults["word_5"] = [reply] * 4
    outcome = dalt("fetch", "corpus")
    assert outcome.code == 1
    assert "word_5.wav" in outcome.err
    arrived = on_disk()
    assert arrived.items() < FILES.items()
    assert not {"test_design.csv", "test-data/word_5.wav"} & arrived.keys()

    hosts.faults.clear()
    assert dalt("fetch", "corpus", "--csv", "fetched.csv").code == 0
    assert on_disk() == FILES
    assert f",{len(FILES)},{len(FILES) - len(arrived)}," in Path("fetched.csv").read_text()


def test_a_changed_file_is_restored_and_the_change_is_kept(dalt, hosts, caplog):
    publish(hosts)
    dalt("fetch", "corpus")
    (FOLDER / "test_design.csv").write_bytes(b"my edits")
    assert dalt("fetch", "corpus").code == 0
    [kept] = FOLDER.glob("*.bak")
    assert on_disk() == FILES | {kept.name: b"my edits"}
    assert kept.name in caplog.text


def test_an_lfs_pointer_is_followed_verified_and_never_taken_for_the_file(dalt, hosts):
    name = "test-data/word_1.wav"
    publish(hosts, lfs=[name])
    hosts.faults["/lfs/"] = [Reply(b"wrong"), Reply(lfs_pointer(FILES[name]))] * 2
    assert dalt("fetch", "corpus").code == 1
    assert name not in on_disk()
    assert dalt("fetch", "corpus").code == 0
    assert on_disk() == FILES
    hosts.requests.clear()
    assert dalt("fetch", "corpus").code == 0
    assert not hosts.asked()


def test_a_truncated_listing_is_completed_tree_by_tree(dalt, hosts):
    publish(hosts, max_entries=9)
    assert dalt("fetch", "corpus").code == 0
    assert on_disk() == FILES


def test_a_folder_too_large_to_list_is_an_error(dalt, hosts):
    publish(hosts, max_entries=5)
    assert "too many entries" in dalt("fetch", "corpus").err
    assert not on_disk()


@pytest.mark.parametrize("name", ["../../out.wav", "/out.wav", "..\\out.wav", "C:out.wav"])
def test_a_listed_name_cannot_leave_the_folder(dalt, hosts, name):
    publish(hosts, FILES | {f"test-data/{name}": b"outside"})
    assert "no name within a folder" in dalt("fetch", "corpus").err
    assert not hosts.asked("/raw/")


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (lambda now: Reply(status=429, headers={"Retry-After": 30}), 30),
        (lambda now: Reply(status=503, headers={"Retry-After": http_date(now + 40)}), 40),
        (lambda now: Reply(status=403, headers=spent(now + 50)), 50),
        (lambda now: Reply(status=429), 60),
    ],
)
def test_waits_as_long_as_the_host_asks(dalt, hosts, pauses, refusal, seconds):
    publish(hosts)
    hosts.faults["/api/"] = [refusal(time.time())]
    assert dalt("fetch", "corpus").code == 0
    assert sum(pauses) == pytest.approx(seconds, abs=10)


def http_date(timestamp):
    return email.utils.formatdate(timestamp, usegmt=True)


def spent(reset):
    return {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(reset)}


def test_a_spent_hourly_limit_says_when_to_come_back(dalt, hosts):
    hosts.faults["/api/"] = [Reply(status=403, headers=spent(time.time() + 1_800))]
    error = dalt("fetch", "corpus").err
    assert "30 minutes" in error
    assert "DALT_GITHUB_TOKEN" in error
    assert len(hosts.asked()) == 1


def test_a_bare_refusal_names_the_token(dalt, hosts):
    hosts.faults["/api/"] = [Reply(b"You have exceeded a secondary rate limit", 403)]
    assert "DALT_GITHUB_TOKEN" in dalt("fetch", "corpus").err


def test_only_our_own_token_variable_is_sent(dalt, hosts, monkeypatch):
    publish(hosts)
    monkeypatch.setenv("GITHUB_TOKEN", "for-other-tools")
    dalt("fetch", "corpus", "--folder", "one")
    assert {headers["Authorization"] for _, headers in hosts.requests} == {None}
    hosts.requests.clear()
    monkeypatch.setenv("DALT_GITHUB_TOKEN", "made-up")
    dalt("fetch", "corpus", "--folder", "two")
    assert {headers["Authorization"] for _, headers in hosts.requests} == {"Bearer made-up"}


def test_no_network(dalt, hosts):
    hosts.shutdown()
    hosts.server_close()
    outcome = dalt("fetch", "corpus")
    assert outcome.code == 1
    assert f"Cannot reach {hosts.url}" in outcome.err
    assert not Path("data").exists()


def test_a_login_page_in_place_of_the_listing(dalt, hosts):
    hosts.faults["/api/"] = [Reply(b"<html>Sign in to the campus network</html>")]
    assert "campus network" in dalt("fetch", "corpus").err


def test_a_mirror_without_a_scheme(dalt, monkeypatch):
    monkeypatch.setenv("DALT_GITHUB_API_URL", "mirror")
    assert "DALT_GITHUB_API_URL" in dalt("fetch", "corpus").err


def test_a_proxy_of_an_unknown_kind(dalt, hosts, monkeypatch):
    monkeypatch.setenv("https_proxy", hosts.url.replace("http", "gopher"))
    assert "HTTPS_PROXY" in dalt("fetch", "corpus").err


def test_a_listing_from_a_newer_version_is_refused(dalt, hosts):
    publish(hosts)
    dalt("fetch", "corpus")
    [record] = Path("data/corpus/.listings").iterdir()
    record.write_text(record.read_text().replace('"version":1', '"version":2'))
    assert "newer version" in dalt("fetch", "corpus").err


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("refusal", [Reply(status=429), Reply(status=403)])
def test_when_raw_files_are_limited_the_printed_clone_stands_in(dalt, hosts, pauses, refusal):
    def git(*arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
        run = subprocess.run(["git", *who, *arguments], capture_output=True, text=True, check=True)
        return run.stdout.strip()

    for name, content in (FILES | {"../German/test_design.csv": b"other"}).items():
        path = Path("origin", CORPUS_ROOT, "English", name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for step in ("init", "add .", "commit -m corpus"):
        git("-C", "origin", *step.split())
    publish(hosts)
    hosts.faults["/raw/"] = [refusal] * 1_000
    outcome = dalt("fetch", "corpus")
    assert outcome.code == 1

    local = {f"https://github.com/{corpus.REPOSITORY}": "origin"}
    local[corpus.COMMITS[0]] = git("-C", "origin", "rev-parse", "HEAD")
    lines = outcome.err.rpartition("taken from the clone:\n")[2].splitlines()
    for line in lines:
        git(*(local.get(word, word) for word in shlex.split(line)[1:]))
    assert len(lines) == 3 and not list(FOLDER.rglob("German"))
    hosts.requests.clear()
    assert dalt("fetch", "corpus").code == 0
    assert not hosts.asked()
    assert {name: data for name, data in on_disk().items() if name[0] != "."} == FILES
