"""Finding a model's files: in a folder, in the Hugging Face cache, or on the Hub."""

import hashlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants

from dalt_backends.contract import MODEL_CARD, Checkpoint, Family, read_json
from dalt_backends.errors import BackendError
from dalt_backends.families import family_of

SMALL_SUFFIXES = (".json", ".txt", ".jinja", ".model")  # the files of settings and tokenizers
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # a model with both uses the first
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model", "spm_char.model")
FEATURE_FILES = ("preprocessor_config.json", "processor_config.json")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
HUB_TIMEOUT_SECONDS = 20


class GatedModel(BackendError):
    """A model that needs its publisher's permission, which the user or their token lacks."""


class NoSuchModel(BackendError):
    """A name that is neither a folder nor a model on the Hub."""


class HubUnreachable(BackendError):
    """Models that are not in the cache, while the Hub cannot be reached or fails."""

    def __init__(self, names: list[str], cause: str) -> None:
        self.names, self.cause = names, cause
        subject = f"{names[0]} is" if len(names) == 1 else f"{len(names)} models are"
        super().__init__(
            f"{subject} not in the cache and could not be downloaded ({cause}). "
            "Where the Hugging Face Hub can be reached, run:\n"
            f"  dalt fetch models --models {' '.join(names)}\n"
            f"If that is another machine, copy its Hugging Face cache to {cache_folder()}."
        )


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Find a model and check that it can be downloaded, without downloading its weights.

    A model that is complete in the cache is used as it is, and the network is not touched.
    """
    if Path(name).expanduser().is_dir():
        return _local(Path(name).expanduser().resolve())
    if not HUB_ID.fullmatch(name):
        raise NoSuchModel(
            f"{name} is not a folder, a Hub id (such as openai/whisper-base) or an ensemble."
        )
    if folder := cached_folder(name, revision):
        return _describe(name, folder, _files_in(folder))
    folder, sizes = _download_small_files(name, revision)
    if missing := _first_missing(name, folder, set(sizes)):
        raise BackendError(f"{name} is not a whole speech model: it has no {missing} on the Hub.")
    weights = _weight_names(folder, set(sizes))
    pending = {file: sizes[file] for file in weights if not (folder / file).exists()}
    return replace(_describe(name, folder, set(sizes)), pending=pending)


def download(checkpoint: Checkpoint) -> Checkpoint:
    """Download the weights that `locate` found to be missing from the cache."""
    if checkpoint.pending:
        with _hub_errors(checkpoint.name):
            hub.snapshot_download(
                checkpoint.name, revision=checkpoint.revision, allow_patterns=[*checkpoint.pending]
            )
    return replace(checkpoint, pending={})


def fetch_file(checkpoint: Checkpoint, names: list[str]) -> None:
    """Download a file that only some tests need, such as a language's adapter, if it is absent.

    `names` are the names that the file may have.
    """
    is_local = Path(checkpoint.name).is_absolute()
    if is_local or any((checkpoint.folder / name).exists() for name in names):
        return
    try:
        download(replace(checkpoint, pending=dict.fromkeys(names, 0)))
    except HubUnreachable as error:
        raise BackendError(
            f"{checkpoint.name} needs {names[0]}, which could not be downloaded ({error.cause}). "
            "Run this test once where the Hugging Face Hub can be reached."
        ) from error


def cached_folder(name: str, revision: str | None = None) -> Path | None:
    """A model's folder in the Hugging Face cache, if every file that it needs is there."""
    folder = _cached_snapshot(name, revision)
    if folder is None or _first_missing(name, folder, _files_in(folder)):
        return None
    return folder


def cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE)


def _local(folder: Path) -> Checkpoint:
    """A model in the user's own folder. Its revision is a hash of its settings and weights."""
    if missing := _first_missing(str(folder), folder, _files_in(folder)):
        fault = f"{folder} is not a whole model: it lacks {missing}."
        config = read_json(folder / "config.json")
        if config and not family_of(str(folder), config).uses_transformers:
            raise BackendError(fault)
        raise BackendError(
            f"{fault} Save both the model and its processor there with save_pretrained()."
        )
    checkpoint = _describe(str(folder), folder, _files_in(folder))
    settings = {
        path
        for parent in (folder, checkpoint.text_folder)
        for path in parent.iterdir()
        if path.suffix in SMALL_SUFFIXES or path.name.startswith("adapter.")
        if not path.name.startswith(".")
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        digests = sorted(pool.map(_file_digest, [*settings, *checkpoint.weight_files]))
    return replace(checkpoint, revision=hashlib.sha256("".join(digests).encode()).hexdigest()[:40])


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.name} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _describe(name: str, folder: Path, files: set[str]) -> Checkpoint:
    family = family_of(name, read_json(folder / "config.json"))
    return Checkpoint(
        name=name,
        revision=folder.name,  # the Hugging Face cache names each folder after its commit
        folder=folder,
        family=family,
        text_folder=_text_folder(name, folder, family),
        weight_files=tuple(folder / file for file in _weight_names(folder, files)),
    )


def _text_folder(name: str, folder: Path, family: Family) -> Path:
    """The folder of a model's tokenizer, which Canary-Qwen takes from another repository."""
    if family.text_model is None:
        return folder
    source = read_json(folder / "config.json").get("pretrained_llm") or family.text_model
    if (folder / source).is_dir():
        return folder / source
    revision = family.text_revision if source == family.text_model else None
    cached = _cached_snapshot(source, revision)
    if cached and {"tokenizer.json", "tokenizer_config.json"} <= _files_in(cached):
        return cached
    try:
        return _download_small_files(source, revision)[0]
    except HubUnreachable as error:  # `dalt fetch models` takes the speech model's name
        raise HubUnreachable([name], error.cause) from error


def _files_in(folder: Path) -> set[str]:
    """The names in a folder, except broken links, which a cleaned-up cache can leave."""
    return {path.name for path in folder.iterdir() if path.exists()}


def _first_missing(name: str, folder: Path, files: set[str]) -> str | None:
    """The first file that a model needs and that is not among `files`, named for a message."""
    if "config.json" not in files:
        return "config.json"
    family = family_of(name, read_json(folder / "config.json"))
    needs: list[tuple[str, ...]] = []  # a model needs one file from each of these tuples
    if family.uses_transformers and not family.text_model:
        needs += [TOKENIZER_FILES, FEATURE_FILES]
    needs += [(shard,) for shard in _weight_names(folder, files)] or [WEIGHT_FILES]
    for alternatives in needs:
        if files.isdisjoint(alternatives):
            return " or ".join(alternatives)
    return None


def _weight_names(folder: Path, files: set[str]) -> list[str]:
    """The name of a model's one file of weights, or the names of its shards."""
    for name in WEIGHT_FILES:
        if name in files:
            return [name]
        if f"{name}.index.json" in files:
            shards = read_json(folder / f"{name}.index.json").get("weight_map", {})
            return sorted(set(shards.values()))
    return []


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _download_small_files(name: str, revision: str | None) -> tuple[Path, dict[str, int]]:
    """Download a model's settings and tokenizer. Gives their folder, and every file's size."""
    with _hub_errors(name):
        info = hub.HfApi().model_info(
            name, revision=revision, files_metadata=True, timeout=HUB_TIMEOUT_SECONDS
        )
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        if "config.json" not in sizes:
            raise BackendError(f"{name} has no config.json, so transformers cannot load it.")
        small = [f for f in sizes if f.endswith((*SMALL_SUFFIXES, MODEL_CARD)) and "/" not in f]
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=small)), sizes


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    """Turn each error of the Hub's client into a message that says what to do about this model."""
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # the client's network errors change class between its versions
        raise _explain(name, error) from error


def _explain(name: str, error: BaseException) -> BackendError:
    from huggingface_hub import errors

    # The client reports some refusals as a file that is missing from the cache.
    if isinstance(error.__cause__, errors.HfHubHTTPError):
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        return GatedModel(
            f"{name} is gated. Ask for access at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return NoSuchModel(
            f"{name} is neither a folder nor a model on the Hub. Check its spelling; "
            "for a private model, run `hf auth login`."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return BackendError(
            f"The Hub does not have the revision of {name} that dalt-eval is pinned to. To use "
            f"its latest one, run `hf download {name} --local-dir DIR` and give `--models DIR`."
        )
    if not isinstance(error, errors.HfHubHTTPError):
        return HubUnreachable([name], str(error).strip().partition("\n")[0] or type(error).__name__)
    status, reason = error.response.status_code, error.server_message or ""
    if status == 401:
        return BackendError(
            f"The Hub rejects your token, so {name} cannot be downloaded. "
            "Run `hf auth logout` and `hf auth login`, or correct HF_TOKEN if you have set it."
        )
    if status == 403 and "token" in reason:
        return GatedModel(
            f"{name} is gated, and your Hugging Face token may not read gated models. Give it "
            "that permission at https://huggingface.co/settings/tokens."
        )
    return HubUnreachable([name], f"HTTP {status} {error.response.reason_phrase}")
