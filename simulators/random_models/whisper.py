"""A random Whisper, with the special tokens and generation settings of large-v3."""

import transformers as hf

from simulators.random_models.kit import TINY, Kit, Size, stock
from simulators.random_models.vocabulary import bpe


def whisper(size: Size = TINY, decoder_layers: int = 2, n_tokens: int = 0) -> Kit:
    languages = [f"<|{code}|>" for code in ("en", "zh", "de", "es", "fr")]
    names = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
    specials = ["<|endoftext|>", "<|startoftranscript|>", *languages, *(f"<|{n}|>" for n in names)]
    ids, merges = bpe(specials)
    tokenizer = hf.WhisperTokenizer(ids, merges, pad_token=specials[0])
    tokenizer.add_special_tokens({"extra_special_tokens": specials[1:]})
    end = ids["<|endoftext|>"]
    marks = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    marks["decoder_start_token_id"] = ids["<|startoftranscript|>"]
    config = hf.WhisperConfig(
        vocab_size=n_tokens or len(ids),
        num_mel_bins=128,
        d_model=size.width,
        encoder_layers=size.layers,
        decoder_layers=decoder_layers,
        encoder_attention_heads=size.heads,
        decoder_attention_heads=size.heads,
        encoder_ffn_dim=size.inner,
        decoder_ffn_dim=size.inner,
        begin_suppress_tokens=None,
        **marks,
    )
    generation = marks | {
        "begin_suppress_tokens": [ids["Ġ"], end],
        "suppress_tokens": [ids["#"], ids["<|startofprev|>"]],
        "is_multilingual": True,
        "lang_to_id": {token: ids[token] for token in languages},
        "task_to_id": {task: ids[f"<|{task}|>"] for task in names[:2]},
        "no_timestamps_token_id": ids["<|notimestamps|>"],
        "max_length": 448,
    }
    parts = [tokenizer, hf.WhisperFeatureExtractor(feature_size=128)]
    gains = {"encoder_attn.q_proj.weight": 4.0, "encoder_attn.out_proj.weight": 3.0}
    return Kit(
        stock(hf.WhisperForConditionalGeneration, config),
        parts,
        {"generation_config.json": generation},
        gains,
    )
