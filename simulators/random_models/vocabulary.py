"""Small tokenizers that can spell any text, and split test words roughly as real tokenizers do."""

import csv
import json
from functools import cache
from importlib.resources import files
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import Qwen2Tokenizer, TokenizersBackend

N_MERGES = 200  # this many BPE merges give about two tokens for a DALT word
COMMON_TEXT = (
    "please select the word can you transcribe speech into a written format following "
    "system user assistant language English"
)
LETTERS = "| E T A O N I H S R D L U M W C F G Y P B V K ' X J Q Z"
PHONES = (
    "n s t ə l a i k d m ɛ ɾ e ɪ p o ɐ z ð f j v b ɹ ʁ ʊ iː r w ʌ u ɡ æ aɪ ʃ h ɔ ɑː ŋ ɚ eɪ β uː y "
    "ɑ̃ oʊ ᵻ eː θ aʊ ts oː ɔ̃ ɣ ɜ ɑ dʒ əl x ɜː ç ʒ tʃ ɔː ɑːɹ ɛ̃ ʎ ɔːɹ ʋ aː ɕ œ ø oːɹ ɲ yː ʔ iə ɛɹ ɪɹ "
    "ʊɹ ɔɪ aɪɚ aɪə n̩"
)


def bpe(specials: list[str]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """A byte-level vocabulary with the special tokens last, and its merges."""
    trained = json.loads(_trained())["model"]
    tokens = [*trained["vocab"], *specials]
    return {token: i for i, token in enumerate(tokens)}, [tuple(m) for m in trained["merges"]]


def byte_tokenizer(specials: list[str], **roles: Any) -> Any:
    """A tokenizer like Qwen's and Granite's. `roles` names special tokens, as in `eos_token=`."""
    tokenizer = Qwen2Tokenizer(*bpe(specials), unk_token=None, **roles)
    tokenizer.add_tokens(specials, special_tokens=True)
    return tokenizer


def piece_tokenizer(specials: list[str], **roles: Any) -> Any:
    """A SentencePiece-style tokenizer like Cohere's, with a mark at the start of each word."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    size = len(specials) + len(fallback) + N_MERGES
    _train(tokenizer, vocab_size=size, special_tokens=specials + fallback)
    return TokenizersBackend(tokenizer_object=tokenizer, **roles)


def dalt_words() -> list[str]:
    lines = (files("dalt_eval.resources") / "pairs.csv").read_text("utf-8").splitlines()
    return [row[column] for row in csv.DictReader(lines) for column in ("word_a", "word_b")]


@cache
def _trained() -> str:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    _train(tokenizer, vocab_size=len(alphabet) + N_MERGES, initial_alphabet=alphabet)
    return tokenizer.to_str()


def _train(tokenizer: Tokenizer, **settings: Any) -> None:
    words = dalt_words()
    texts = [*words, " ".join(words[::2]), *[COMMON_TEXT] * 3]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(show_progress=False, **settings))
