"""Answer codes and pasted files are found in whatever listeners send them in."""

import base64
import json
import textwrap
import zipfile
import zlib
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.api import DaltError, make_listening_test, score_listening_test
from dalt_eval.listening.codes import CODE_START, read_code
from dalt_eval.listening.formats import Role, read_key
from dalt_eval.listening.submissions import read_submissions
from simulators.listeners import respond

NOON = 1_798_891_200  # 2027-01-02T12:00:00Z, when the simulated listeners finish
SIGNATURE = "\n\n-- \nZoë\xa0Müller {PhD}\nSent from my phone 234567"


def write_code(page_id, sides, participant="", seconds=120):
    """The layout in the docstring of `listening/codes.py`, written the plain way."""
    bits = "".join(str(side) for side in sides) + "0" * (-len(sides) % 8)
    name = participant.encode()
    content = bytes.fromhex(page_id) + NOON.to_bytes(4) + seconds.to_bytes(2)
    content += len(sides).to_bytes(2) + len(name).to_bytes(2)
    content += int(bits, 2).to_bytes(len(bits) // 8) + name
    content += zlib.crc32(content).to_bytes(4)
    return "DALT2-" + base64.b32encode(content).decode().rstrip("=")


@pytest.fixture(scope="module")
def folder(stores, tmp_path_factory):
    return make_listening_test(stores, 6, tmp_path_factory.mktemp("test")).key.parent


@pytest.fixture(scope="module")
def key(folder):
    return read_key(folder / "key.json")


@pytest.fixture(scope="module")
def files(key, tmp_path_factory):
    returned, generator = tmp_path_factory.mktemp("returned"), np.random.default_rng(0)

    def chance(slot):
        return 0.8 if slot.role == Role.TEST else 1

    return [respond(page, returned / f"{page.id}.json", chance, generator) for page in key.pages]


@pytest.fixture(scope="module")
def words(files):
    return [tuple(c["word"] for c in json.loads(file.read_text())["choices"]) for file in files]


@pytest.fixture(scope="module")
def codes(key, words):
    codes = []
    for page, chosen in zip(key.pages, words, strict=True):
        slots = zip(page.answered_slots, chosen, strict=True)
        codes.append(write_code(page.id, [slot.words.index(word) for slot, word in slots]))
    return codes


def found_in(path, key):
    submissions, problems = read_submissions([path], key)
    return [submission.words for submission in submissions], problems


@given(st.lists(st.integers(0, 1), min_size=1, max_size=300), st.text(max_size=30), st.text())
def test_a_code_is_read_whatever_follows_it(sides, participant, after):
    code = read_code(CODE_START.search(write_code("0a" * 8, sides, participant) + after))
    assert (code.page, code.sides, code.participant) == ("0a" * 8, tuple(sides), participant)
    assert code.finished.isoformat() == "2027-01-02T12:00:00+00:00"


def test_no_changed_lost_or_doubled_character_changes_an_answer(codes):
    code, right = codes[0], read_code(CODE_START.search(codes[0]))
    n_refused = 0
    for place in range(len("DALT2-"), len(code)):
        for typed in ("", "A", "7", "0", code[place] * 2):
            start = CODE_START.search(code[:place] + typed + code[place + 1 :] + SIGNATURE)
            try:
                assert read_code(start) == right
            except DaltError:
                n_refused += 1
    assert n_refused > 4 * (len(code) - len("DALT2-"))


WAYS_TO_PASTE = {
    "alone": lambda code: code.encode(),
    "mail": lambda code: f"Hi,\r\nhere\xa0it\xa0is:\xa0{code}\xa0{SIGNATURE}".encode(),
    "windows": lambda code: f"Voilà\xa0: {code}{SIGNATURE}".encode("cp1252"),
    "utf-16": lambda code: f"{code}{SIGNATURE}".encode("utf-16"),
    "quoted twice": lambda code: "\r\n> ".join(textwrap.wrap(f"{code} {code}", 30)).encode(),
    "word processor": lambda code: code.lower().replace("-", "–\u200b\xa0").encode(),
    "html": lambda code: f"<p>{code[:30]}<wbr>{code[30:]}</p>".encode(),
    "rtf": lambda code: (r"{\rtf1\ansi\f0 " + code + r"\par}").encode(),
}


@pytest.mark.parametrize("paste", WAYS_TO_PASTE.values(), ids=WAYS_TO_PASTE)
def test_a_code_is_found_in_any_text(key, codes, words, tmp_path, paste):
    (tmp_path / "from zoe").write_bytes(paste(codes[0]))
    assert found_in(tmp_path / "from zoe", key) == (words[:1], [])


def test_the_text_that_a_version_1_page_offers_is_found_in_a_mail(tmp_path):
    old = Path(__file__).with_name("version_1")
    pasted = (old / "answers-002.json").read_text().replace(" ", "\xa0").replace("\n", "\r\n> ")
    (tmp_path / "mail.txt").write_text(f"Hi {{all}},\n> {pasted}{SIGNATURE}", encoding="utf-8")
    assert score_listening_test(old, tmp_path).ratings.equals(
        score_listening_test(old, old).ratings
    )


@pytest.mark.parametrize("encoding", ["quoted-printable", "base64"])
def test_a_saved_mail_is_read_with_its_attachments(key, codes, files, words, tmp_path, encoding):
    mail = EmailMessage()
    mail.set_content(f"Here are mine, and my friend's too: {codes[0]}{SIGNATURE}", cte=encoding)
    mail.add_alternative(f"<p>{codes[0]}</p>", subtype="html")
    mail.add_attachment(files[1].read_bytes(), "application", "json", filename="answers.json")
    mail.add_attachment(b"\x89PNG", "image", "png", filename="logo.png")
    path = tmp_path / "mail.eml"
    path.write_bytes(bytes(mail))
    assert found_in(path, key) == (words[:2], [f"{path}/logo.png holds no listener's answers."])


def test_every_file_in_a_zip_is_read_or_named(key, codes, files, words, tmp_path):
    pd.DataFrame({"code": codes[2:4]}).to_excel(tmp_path / "survey.xlsx")
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(files[0], "a/answers.json")
        archive.writestr("a/cut.txt", f"Hello\n{codes[1][:-9]}{SIGNATURE}")
        archive.writestr("b.txt", codes[1])
        archive.write(tmp_path / "survey.xlsx", "survey.xlsx")
        archive.writestr("broken.zip", b"PK\x03\x04 and no more")
        archive.writestr("later.txt", codes[4].replace("DALT2", "DALT3"))
    found, problems = found_in(path, key)
    assert found == words[:4]
    expected = [
        f"{path}/a/cut.txt (line 2) holds an answer code that is cut short or changed",
        f"{path}/broken.zip is a zip that is damaged",
        f"{path}/later.txt (line 1) holds an answer code from a newer",
    ]
    assert [text[: len(start)] for text, start in zip(problems, expected, strict=True)] == expected


def test_a_zip_is_not_unpacked_past_the_limit(key, tmp_path, monkeypatch):
    monkeypatch.setattr("dalt_eval.listening.unpacking.MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(20_000))
    assert "a.zip holds over" in found_in(tmp_path / "a.zip", key)[1][0]


def test_a_platforms_table_of_codes_scores_as_the_files_do(dalt, folder, stores, codes, files):
    pd.DataFrame({"worker": range(6), "code": codes}).to_csv("survey.csv")
    from_codes = score_listening_test(folder, "survey.csv")
    from_files = score_listening_test(folder, files)
    assert from_codes.table.equals(from_files.table)
    times = ["replay_count", "completion_time"]
    assert from_codes.ratings.drop(columns=times).equals(from_files.ratings.drop(columns=times))
    assert from_codes.ratings[times].isna().all(axis=None)
    assert dalt("listening-test", "score", folder, "survey.csv", "--output", "r.csv").code == 0
    fitted = dalt("fit-mapping", "--ratings", "r.csv", "--database", *stores)
    assert fitted.code == 0, fitted.err


def test_a_code_and_its_file_count_once_and_keep_the_files_times(folder, codes, files, tmp_path):
    (tmp_path / "code.txt").write_text(codes[0])
    found = score_listening_test(folder, [tmp_path / "code.txt", files[0]])
    assert found.listeners["verdict"].tolist() == ["counted", f"repeats {files[0]}"]
    assert set(found.ratings["completion_time"]) == {2.5}
