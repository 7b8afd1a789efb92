"""Real Transformers models, small enough to make in a moment."""

import torch
import transformers
from synthetic import WORDS

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##ly", "##s", "!"]


def tiny_bert(
    folder, task="BertForSequenceClassification", limit=64, spread=0.3, dropout=0.1, **changes
):
    """Saves one with seeded random weights, and returns its name."""
    config = transformers.BertConfig(
        vocab_size=len(PIECES),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=limit,
        initializer_range=spread,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        **{"id2label": {0: "bad", 1: "good"}} | changes,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        getattr(transformers, task)(config).save_pretrained(folder)
    transformers.BertTokenizer({piece: n for n, piece in enumerate(PIECES)}).save_pretrained(folder)
    return f"hf:{folder}"
