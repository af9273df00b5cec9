"""Random models without an optimised backend, each with its publisher's kind of processor."""

import io
import json
import tempfile
from functools import cache, partial
from pathlib import Path

import sentencepiece
import torch
import transformers as hf
from safetensors.torch import save_file

from simulators.random_models.kit import TINY, Kit, decoder_settings, stock
from simulators.random_models.vocabulary import COMMON_TEXT, LETTERS, dalt_words, piece_tokenizer

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]
SIZE = decoder_settings(TINY, TINY.heads)
CONVOLUTIONS = {
    "conv_dim": [16] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}
SUMMED = {"ctc_loss_reduction": "sum", "pad_token_id": 0}


def _ids(symbols: list[str]) -> dict[str, int]:
    return {symbol: i for i, symbol in enumerate(SPECIALS + symbols)}


def over_letters(name: str, extractor: str = "Wav2Vec2FeatureExtractor", **settings: object) -> Kit:
    vocabulary = _ids(LETTERS.split())
    config = getattr(hf, f"{name}Config")(vocab_size=len(vocabulary), **SIZE, **SUMMED, **settings)
    tokenizer = {"tokenizer_class": "Wav2Vec2CTCTokenizer"}
    files = {"vocab.json": vocabulary, "tokenizer_config.json": tokenizer}
    build = stock(getattr(hf, f"{name}ForCTC"), config)
    return Kit(build, [getattr(hf, extractor)()], files, {"lm_head.weight": 4.0})


class _Adapters:
    """MMS's files of one adapter and one head for each language."""

    def __init__(self, config: hf.Wav2Vec2Config, vocabularies: dict[str, dict[str, int]]) -> None:
        self.config, self.vocabularies = config, vocabularies

    def save_pretrained(self, folder: Path) -> None:
        shapes = {n: t.shape for n, t in hf.Wav2Vec2ForCTC(self.config)._get_adapters().items()}
        generator = torch.Generator().manual_seed(1)
        for code, symbols in self.vocabularies.items():
            shapes |= {"lm_head.weight": (len(symbols), TINY.width), "lm_head.bias": len(symbols)}
            tensors = {
                n: 0.5 * torch.randn(shape, generator=generator) for n, shape in shapes.items()
            }
            save_file(tensors, folder / f"adapter.{code}.safetensors", {"format": "pt"})


def mms() -> Kit:
    norms = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
    kit = over_letters("Wav2Vec2", adapter_attn_dim=4, **norms, **CONVOLUTIONS)
    letters = LETTERS.lower().split()
    vocabularies = {"eng": _ids(letters), "deu": _ids([*"äöüß", *letters[::-1]])}
    kit.files["vocab.json"] = vocabularies
    kit.files["tokenizer_config.json"]["target_lang"] = "eng"
    kit.parts.append(_Adapters(kit.build(torch.float32).config, vocabularies))
    return kit


def parakeet() -> Kit:
    tokenizer = piece_tokenizer(SPECIALS, pad_token="<pad>", unk_token="<unk>")
    encoder = SIZE | {"subsampling_conv_channels": 8, "subsampling_factor": 4}
    config = hf.ParakeetCTCConfig(vocab_size=len(tokenizer), encoder_config=encoder, **SUMMED)
    parts = [tokenizer, hf.ParakeetFeatureExtractor()]
    return Kit(stock(hf.ParakeetForCTC, config), parts, gains={"ctc_head.weight": 4.0})


def moonshine() -> Kit:
    tokenizer = piece_tokenizer(SPECIALS)  # Moonshine's tokenizer names no end-of-text token
    config = hf.MoonshineConfig(
        vocab_size=len(tokenizer),
        hidden_size=TINY.width,
        intermediate_size=TINY.inner,
        pad_token_id=2,
        **{
            f"{side}_num_{part}": 2
            for side in ("encoder", "decoder")
            for part in ("hidden_layers", "attention_heads")
        },
    )
    parts = [tokenizer, hf.Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True)]
    gains = {"encoder_attn.o_proj.weight": 3.0}
    return Kit(stock(hf.MoonshineForConditionalGeneration, config), parts, gains=gains)


def speech2text() -> Kit:
    tokenizer = _sentencepiece_tokenizer()
    config = hf.Speech2TextConfig(
        vocab_size=len(tokenizer),
        d_model=TINY.width,
        conv_channels=16,
        **{
            f"{side}_{part}": size
            for side in ("encoder", "decoder")
            for part, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", TINY.inner))
        },
    )
    parts = [tokenizer, hf.Speech2TextFeatureExtractor()]
    gains = {"encoder_attn.out_proj.weight": 3.0}
    return Kit(stock(hf.Speech2TextForConditionalGeneration, config), parts, gains=gains)


@cache
def _sentencepiece_tokenizer() -> hf.PreTrainedTokenizerBase:
    model = io.BytesIO()
    texts = iter([*dalt_words(), COMMON_TEXT.lower()])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, vocab_size=60, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    symbols = ["<s>", "<pad>", "</s>", "<unk>", *map(pieces.id_to_piece, range(3, len(pieces)))]
    with tempfile.TemporaryDirectory() as name:
        vocabulary, spm = Path(name, "vocab.json"), Path(name, "spm.model")
        vocabulary.write_text(json.dumps({symbol: i for i, symbol in enumerate(symbols)}))
        spm.write_bytes(model.getvalue())
        return hf.Speech2TextTokenizer(str(vocabulary), str(spm))


GENERAL_KITS = {
    "hubert": partial(over_letters, "Hubert", **CONVOLUTIONS),
    "wavlm": partial(over_letters, "WavLM", **CONVOLUTIONS),
    "wav2vec2-bert": partial(
        over_letters, "Wav2Vec2Bert", "SeamlessM4TFeatureExtractor", add_adapter=True
    ),
    "mms": mms,
    "parakeet": parakeet,
    "moonshine": moonshine,
    "speech2text": speech2text,
}
