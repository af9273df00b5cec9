"""Whisper and wav2vec2."""

import transformers as hf

from benchmarks.random_models.kit import TINY, Kit, Size
from benchmarks.random_models.vocabulary import LETTERS, PHONES, bpe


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
    return Kit(
        hf.WhisperForConditionalGeneration, config, parts, {"generation_config.json": generation}
    )


def wav2vec2(size: Size = TINY, *, phones: bool, n_tokens: int = 0) -> Kit:
    """Over phones with layer norm, as the study's two, or over letters with group norm."""
    symbols = ["<pad>", "<s>", "</s>", "<unk>", *(PHONES if phones else LETTERS).split()]
    is_tiny = size == TINY
    config = hf.Wav2Vec2Config(
        vocab_size=n_tokens or len(symbols),
        hidden_size=size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        intermediate_size=size.inner,
        conv_dim=[16 if is_tiny else 512] * 7,
        num_conv_pos_embeddings=16 if is_tiny else 128,
        num_conv_pos_embedding_groups=2 if is_tiny else 16,
        feat_extract_norm="layer" if phones else "group",
        do_stable_layer_norm=phones,
        conv_bias=phones,
    )
    tokenizer = {
        "tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer",
        "phonemizer_lang": "en-us",
        "phonemizer_backend": "espeak",
        "phone_delimiter_token": " ",
        "word_delimiter_token": None,
        "do_phonemize": True,
    }
    files = {
        "vocab.json": {symbol: i for i, symbol in enumerate(symbols)},
        "tokenizer_config.json": tokenizer if phones else {"do_lower_case": False},
    }
    extractor = hf.Wav2Vec2FeatureExtractor(return_attention_mask=phones)
    return Kit(hf.Wav2Vec2ForCTC, config, [extractor], files)
