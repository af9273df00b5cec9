"""From the recognised parts of a visit to a proposal, and whether it is safe to rate.

Nothing here knows who speaks. A proposal is rated only if it has the form of one person's
recording: each sentence once, and hardly any other sound.
"""

from collections.abc import Sequence
from dataclasses import replace

from dalt_eval.voice.acoustics.tasks import MIN_VOWEL_SECONDS
from dalt_eval.voice.recordings.segments import OTHER, SENTENCE, Part
from dalt_eval.voice.recordings.visits import Take, Visit

# A take must be checked by a person if its unrecognised sounds, such as coughs, last longer than
# this share of its vowels and sentences.
MAX_OTHER_SHARE = 0.15
# Fewer CAPE-V sentences than this, in the same file as a vowel, may be the clinician's words.
MIN_SENTENCES_WITH_VOWEL = 5

UNKNOWN = "neither a vowel nor a CAPE-V sentence"
REPEATED = "a sentence that is said again later"
FEW_SENTENCES = "only some of the sentences, beside a vowel"
EARLIER_VOWEL = "a vowel before another, with no sentences"


def proposed(visit: Visit) -> Visit:
    """Label each recognised part that may not be the patient's as `other`, with the reason."""
    has_sentences = any(part.task == SENTENCE for take in visit.takes for part in take.parts)
    takes = [
        take if take.is_declared else replace(take, parts=_marked(take.parts, has_sentences))
        for take in visit.takes
    ]
    return replace(visit, takes=tuple(takes))


def why_unsafe(visit: Visit) -> str:
    """Why a person must check a visit's proposed parts before it is rated; empty if nobody must."""
    first_takes: dict[str, Take] = {}
    for take in visit.takes:
        if take.is_declared:
            continue
        if reason := _why_unsafe(take):
            return f"{take.path.name} {reason}" if len(visit.takes) > 1 else f"it {reason}"
        # A recognised sentence has its text as its note.
        for text in (part.note for part in take.parts if part.task == SENTENCE and part.note):
            if (first := first_takes.setdefault(text, take)) is not take:
                return (
                    f"{first.path.name} and {take.path.name} hold the same sentence, so they may "
                    "be two people's or two visits', which each need a folder of their own"
                )
    return ""


def _marked(parts: Sequence[Part], visit_has_sentences: bool) -> tuple[Part, ...]:
    vowels = [part for part in parts if part.is_vowel and part.seconds >= MIN_VOWEL_SECONDS]
    last_sayings = {part.note: part for part in parts if part.task == SENTENCE}

    def objection(part: Part) -> str:
        if part.task == SENTENCE:
            if part is not last_sayings[part.note]:
                return REPEATED
            is_too_few = len(last_sayings) < MIN_SENTENCES_WITH_VOWEL
            return FEW_SENTENCES if vowels and is_too_few else ""
        if part not in vowels:
            return UNKNOWN
        # Beside sentences a vowel weighs little, so a demonstrated one hardly moves the rating.
        return EARLIER_VOWEL if part is not vowels[-1] and not visit_has_sentences else ""

    notes = [objection(part) for part in parts]
    return tuple(
        replace(part, task=OTHER, note=note) if note else part
        for part, note in zip(parts, notes, strict=True)
    )


def _why_unsafe(take: Take) -> str:
    others = [part for part in take.parts if part.task == OTHER]
    for part in others:
        if part.note != UNKNOWN:
            return f"has {part.note} (at {part.start_s:.1f} s), so two people may speak"
    other_s = sum(part.seconds for part in others)
    task_s = sum(part.seconds for part in take.parts if part.task != OTHER)
    if other_s > MAX_OTHER_SHARE * task_s:
        longest = max(others, key=lambda part: part.seconds)
        return (
            f"has {other_s:.1f} s of sound that is {UNKNOWN} (as at {longest.start_s:.1f} s): "
            "another speaker, other words, or no voice"
        )
    return ""
