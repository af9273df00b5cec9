"""The ways in which clinicians write a score other than as a plain number."""

import re

import pandas as pd

from dalt_eval.base.tables import BLANKS, require
from dalt_eval.voice.ratings.columns import ROLE_COLUMNS
from dalt_eval.voice.scales import GRBAS_INITIALS

NUMBER = r"\d+(?:[.,]\d+)?"
GRBAS_STRING = re.compile(
    r"[\s,;/]*".join(rf"{initial}\s*({NUMBER})" for initial in GRBAS_INITIALS), re.IGNORECASE
)
# A CAPE-V score is out of 100, and marked as consistent or intermittent: `35 I`, `35/100 (C)`.
MARK = r"\(?[CI]\)?"
MARKED_SCORE = re.compile(rf"(?:{MARK}\s+)?({NUMBER})(?:\s*/\s*100)?\s*(?:{MARK})?", re.IGNORECASE)


def in_plain_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """`35 I` becomes 35, and a column of `G1R0B1A0S1` becomes a column for each scale."""
    columns = {}
    for name, cells in table.items():
        name = str(name)
        if name in ROLE_COLUMNS:
            columns[name] = cells
        elif any(GRBAS_STRING.fullmatch(cell) for cell in cells.unique()):
            is_read = cells.str.fullmatch(GRBAS_STRING) | cells.str.casefold().isin(BLANKS)
            require(table, name, is_read, "all five GRBAS scores, as in G1R0B1A0S1")
            scores = cells.str.extract(GRBAS_STRING).fillna("")
            start = name if "grbas" in name else f"{name}_grbas"
            for index, quality in enumerate(GRBAS_INITIALS.values()):
                columns[f"{start}_{quality}"] = scores[index]
        else:
            columns[name] = cells.map({cell: _unmarked(cell) for cell in cells.unique()})
    plain = pd.DataFrame(columns, dtype=str)
    plain.attrs = table.attrs
    return plain


def _unmarked(cell: str) -> str:
    match = MARKED_SCORE.fullmatch(cell)
    return match[1] if match else cell
