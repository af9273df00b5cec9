"""A random wav2vec2 with a CTC head."""

import transformers as hf

from simulators.random_models.kit import TINY, Kit, Size, stock
from simulators.random_models.vocabulary import LETTERS, PHONES


def wav2vec2(size: Size = TINY, n_tokens: int = 0, *, phones: bool) -> Kit:
    """Over phones with layer norm, like the study's two, or over letters with group norm."""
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
    return Kit(stock(hf.Wav2Vec2ForCTC, config), [extractor], files, {"lm_head.weight": 4.0})
