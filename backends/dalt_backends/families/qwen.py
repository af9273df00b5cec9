"""The family of Qwen3-ASR."""

from dalt_backends.contract import Family

LANGUAGES = "ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tr vi zh"
FAMILY = Family("qwen", ("qwen3_asr",), is_optimised=True, known_languages=LANGUAGES)
