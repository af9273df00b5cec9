"""Stored JSON whose fields are checked as it is read."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import read_text


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_record[R: Record](path: Path, kind: type[R], noun: str, advice: str, max_bytes: int) -> R:
    """Read a JSON file as a `kind` of record, which error messages call by the `noun`.

    The record must have a field `format`, and a field `version` with an upper limit.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise DaltError(f"{path} is over {max_bytes >> 20} MB, so it is no {noun}.")
        return kind.model_validate_json(read_text(path))
    except OSError as error:
        raise DaltError(f"Cannot read the {noun} {path}: {error.strerror}. {advice}") from error
    except ValidationError as error:
        faults = {".".join(map(str, f["loc"])) or "file": f for f in error.errors()}
        if "format" in faults:
            raise DaltError(f"{path} is not a {noun}. {advice}") from error
        if "version" in faults and faults["version"]["type"] == "less_than_equal":
            raise DaltError(f"{path} is from a newer dalt-eval. Upgrade to read it.") from error
        lines = [f"{place}: {fault['msg']}" for place, fault in faults.items()]
        raise DaltError(listing(f"{path} is not a {noun}", lines, advice)) from error
