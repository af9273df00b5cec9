"""Finding a model's files: in a folder, in the Hub's cache, or on the Hub."""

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

SMALL_SUFFIXES = (".json", ".txt", ".jinja", ".model")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model", "spm_char.model")
FEATURE_FILES = ("preprocessor_config.json", "processor_config.json")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
HUB_TIMEOUT_SECONDS = 20


class GatedModel(BackendError):
    """A model whose publisher has not granted access."""


class NoSuchModel(BackendError):
    """A name that is no folder and no model on the Hub."""


class HubUnreachable(BackendError):
    def __init__(self, names: list[str], cause: str) -> None:
        self.names, self.cause = names, cause
        super().__init__(
            f"{', '.join(names)} {'are' if names[1:] else 'is'} not in the cache and could not be "
            f"downloaded ({cause}). Run `dalt fetch models` where the Hub can be reached."
        )


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Find a model and prove access to it, without downloading weights.

    A model that is whole in the cache is used as it is, and the network is not touched.
    """
    if Path(name).expanduser().is_dir():
        return _local(Path(name).expanduser().resolve())
    if not HUB_ID.fullmatch(name):
        raise NoSuchModel(
            f"{name} is not a folder, a Hub id (such as openai/whisper-base) or an ensemble."
        )
    if folder := cached_folder(name, revision):
        return _describe(name, folder, _weight_names(folder))
    folder, sizes = _download_small_files(name, revision)
    if lacking := _lacking(name, folder, set(sizes)):
        raise BackendError(f"{name} is not a whole speech model: it has no {lacking} on the Hub.")
    weights = _weight_names(folder, set(sizes))
    pending = {file: sizes[file] for file in weights if not (folder / file).exists()}
    return replace(_describe(name, folder, weights), pending=pending)


def download(checkpoint: Checkpoint) -> Checkpoint:
    """Bring the weights that `locate` left pending."""
    if checkpoint.pending:
        with _hub_errors(checkpoint.name):
            hub.snapshot_download(
                checkpoint.name, revision=checkpoint.revision, allow_patterns=[*checkpoint.pending]
            )
    return replace(checkpoint, pending={})


def fetch_file(checkpoint: Checkpoint, names: list[str]) -> None:
    """Have one of these files, which a model needs only for some tests."""
    is_local = Path(checkpoint.name).is_absolute()
    if not is_local and not any((checkpoint.folder / name).exists() for name in names):
        download(replace(checkpoint, pending=dict.fromkeys(names, 0)))


def cached_folder(name: str, revision: str | None = None) -> Path | None:
    """The model's folder in the Hub's cache, if all that it needs is there."""
    folder = _cached_snapshot(name, revision)
    return folder if folder and not _lacking(name, folder) else None


def cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE)


def read_ahead(checkpoint: Checkpoint) -> None:
    """Pull the weights into the system's file cache, so that loading does not wait for the disk."""
    buffer = bytearray(2**24)
    for path in checkpoint.weight_files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _local(folder: Path) -> Checkpoint:
    if lacking := _lacking(str(folder), folder):
        raise BackendError(
            f"{folder} is not a whole model: it lacks {lacking}. "
            "Save both the model and its processor there with save_pretrained()."
        )
    checkpoint = _describe(str(folder), folder, _weight_names(folder))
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


def _describe(name: str, folder: Path, weights: list[str]) -> Checkpoint:
    family = family_of(name, read_json(folder / "config.json"))
    files = tuple(folder / file for file in weights)
    return Checkpoint(name, folder.name, folder, family, _text_folder(folder, family), files)


def _text_folder(folder: Path, family: Family) -> Path:
    if family.text_model is None:
        return folder
    source = read_json(folder / "config.json").get("pretrained_llm") or family.text_model
    if (folder / source).is_dir():
        return folder / source
    cached = _cached_snapshot(source, None)
    if cached and all((cached / f).exists() for f in ("tokenizer.json", "tokenizer_config.json")):
        return cached
    return _download_small_files(source, None)[0]


def _lacking(name: str, folder: Path, listed: set[str] | None = None) -> str | None:
    """The first file that a model needs and that is not listed, or else not in its folder."""
    listed = listed or {path.name for path in folder.iterdir() if path.exists()}
    if "config.json" not in listed:
        return "config.json"
    borrows_text = family_of(name, read_json(folder / "config.json")).text_model
    needs = [] if borrows_text else [TOKENIZER_FILES, FEATURE_FILES]
    weights = _weight_names(folder, listed)
    needs += [(shard,) for shard in weights] if weights else [WEIGHT_FILES]
    absent = (names for names in needs if listed.isdisjoint(names))
    return " or ".join(next(absent, ())) or None


def _weight_names(folder: Path, listed: set[str] | None = None) -> list[str]:
    listed = listed or {path.name for path in folder.iterdir()}
    for name in WEIGHT_FILES:
        if name in listed:
            return [name]
        if f"{name}.index.json" in listed:
            shards = read_json(folder / f"{name}.index.json").get("weight_map", {})
            return sorted(set(shards.values()))
    return []


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _download_small_files(name: str, revision: str | None) -> tuple[Path, dict[str, int]]:
    """Bring all but the weights. Also gives the bytes of every file in the repository."""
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
    from huggingface_hub import errors

    try:
        yield
    except BackendError:
        raise
    except errors.GatedRepoError as error:
        raise GatedModel(
            f"{name} is gated. Ask for access at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise NoSuchModel(
            f"{name} is neither a folder nor a model on the Hub. Check its spelling; "
            "for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # the client's network errors change class between its versions
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise HubUnreachable([name], cause) from error
