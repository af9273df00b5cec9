"""Run every `sh` block of the manual as a new user would, among stand-ins.

The hosts are loopback servers, the corpus is filled with the demo's rhyme recordings, the study is
simulated, and the twelve models are tiny random ones. The small models and the voices are real.
Blocks that need a cluster or the network are marked `bash`, and are left out. The recipes need
ffmpeg and espeak-ng.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.waits import put_in_cache
from dalt_backends.checkpoint import cache_folder, download, locate
from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.resources import DEMO_DESIGN
from dalt_eval.sources import pvqd, study
from simulators.hosts import Hosts, serving
from simulators.random_models import kit_of, save
from simulators.stand_ins import copy_demo_words
from simulators.study import simulate_study

ROOT = Path(__file__).parents[1]
REAL_MODELS = [*ENSEMBLES["small"], "openai/whisper-small"]
FIRST_PAGES = [
    "README.md",
    "docs/tutorial.md",
    "docs/take-the-test.md",
    "docs/voice.md",
]  # later pages read what these leave
# What is added to a command to keep it short, or to allow for a stand-in.
ENDINGS = {
    "benchmarks.gpu": " --tiny --trials 16 --sample 1",
    "benchmarks.speed": " --models openai/whisper-tiny --no-waits",
    "benchmarks.agreement": " --model openai/whisper-tiny --trials 8",
    "dalt check-study": "; [ $? = 1 ]",  # simulated data must not pass for the study's
    "pytest": " --collect-only --quiet --rootdir $UV_PROJECT $UV_PROJECT/tests > /dev/null",
}


def main() -> None:
    pages = [ROOT / page for page in FIRST_PAGES]
    pages += sorted(set(ROOT.glob("docs/*.md")) - set(pages))
    data = Path(os.environ["DALT_TEST_DATA"])
    with tempfile.TemporaryDirectory() as name, serving() as hosts:
        work = Path(name)
        _publish(hosts, work / ".hosted", data)
        _furnish(work, data)
        variables = hosts.environment | {"HF_HUB_CACHE": str(_models(work)), "HF_HUB_OFFLINE": "1"}
        variables |= {"UV_PROJECT": str(ROOT), "UV_NO_SYNC": "1"}
        variables["PATH"] = f"{work / '.bin'}{os.pathsep}{os.environ['PATH']}"
        commands = [command for page in pages for command in _commands(page)]
        failed = [
            c for c in dict.fromkeys(commands) if not _passes(c, work, os.environ | variables)
        ]
    print(f"{len(set(commands)) - len(failed)} passed, {len(failed)} failed")
    sys.exit(bool(failed))


def _commands(page: Path) -> list[str]:
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", "")
    lines = [re.sub(r"(^|\s)#.*", "", text).strip() for text in blocks.splitlines()]
    if page.name == "recipes.md":  # the tests run the other pages' Python
        examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
        lines += [f"uv run python -c {shlex.quote(example)}" for example in examples]
    return list(filter(None, lines))


def _passes(command: str, work: Path, variables: dict[str, str]) -> bool:
    started = time.perf_counter()
    script = command + "".join(end for part, end in ENDINGS.items() if part in command)
    done = subprocess.run(
        ["bash", "-c", script], cwd=work, env=variables, capture_output=True, text=True
    )
    verdict = "FAILED" if done.returncode else "ok"
    print(
        f"{verdict:6} {time.perf_counter() - started:4.0f} s  {command.splitlines()[0]}", flush=True
    )
    if done.returncode:
        print(done.stdout[-1_500:], done.stderr[-1_500:])
    return not done.returncode


def _publish(hosts: Hosts, folder: Path, data: Path) -> None:
    words = copy_demo_words(folder / "words")
    hosts.add_corpus(DEMO_DESIGN, words)

    databases = simulate_study().write_databases(folder / "study")
    files = {f"data/{path.name}": path.read_bytes() for path in databases.glob("*.db")}
    hosts.add_commit(study.RESULTS_REPOSITORY, study.RESULTS_COMMIT, files)
    design = pd.read_csv(DEMO_DESIGN)[:4]
    names = {"target": "present_word", "alternative": "absent_word", "location": "test_type"}
    items = design.rename(columns=names).assign(
        audio_path="data/audio/samples/B2/" + design["filename"],
        talker="f1",
        condition="B2",
        hash="0",
    )
    files = {path: (words / Path(path).name).read_bytes() for path in items["audio_path"]}
    hosts.add_commit(
        study.ITEMS_REPOSITORY, "0" * 40, files | {"data/samples/a.csv": items.to_csv().encode()}
    )

    voices = {path.name: path.read_bytes() for path in (data / "pvqd/audio").iterdir()}
    ratings = {path.name: path.read_bytes() for path in (data / "pvqd/ratings").iterdir()}
    pd.read_csv(data / "pvqd/demographics.csv").to_excel(folder / "Demographics.xlsx", index=False)
    ratings["Demographics.xlsx"] = (folder / "Demographics.xlsx").read_bytes()
    # The download counts the files, and fewer are at hand than were published.
    for files, number in ((voices, pvqd.RECORDINGS), (ratings, pvqd.WORKBOOKS)):
        files |= {f"{n}.pdf": b"" for n in range(number - len(files))}
    hosts.add_pvqd(voices, ratings)


def _furnish(work: Path, data: Path) -> None:
    """What the manual takes its reader to have."""
    for folder in ("anonymized", "recipe/data/dalt_anon"):
        copy_demo_words(work / folder)
    shutil.copytree(data / "pvqd/originals", work / "recordings")
    for name in ("anna.wav", "before.wav", "after.wav"):
        shutil.copy(next((data / "pvqd/originals").iterdir()), work / name)
    (work / "clinic").mkdir()
    for path in sorted((data / "pvqd/audio").iterdir())[::6]:
        shutil.copy(path, work / "clinic")
    shutil.copy(data / "pvqd/ratings/CAPE-V_Severity.csv", work / "clinic.csv")
    (work / "rhyme").symlink_to(data / "rhyme")
    (work / ".bin").mkdir()
    (work / ".bin/my-anonymizer").write_text('#!/bin/sh\nexec cp -rT "$1" "$2"\n')
    (work / ".bin/my-anonymizer").chmod(0o755)


def _models(work: Path) -> Path:
    cache = work / ".cache"
    for name in PUBLISHED:
        put_in_cache(save(kit_of(name, tiny=True), work / ".models" / name), name, cache)
    for name in REAL_MODELS:
        repository = download(locate(name)).folder.parents[1]
        (cache / repository.name).symlink_to(cache_folder() / repository.name)
    return cache


if __name__ == "__main__":
    main()
