"""A real model's token embeddings, pooled by its attention mask. The first run downloads it."""

import pytest
import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize

import adaptpool

SENTENCES = [
    "Rain.",
    "The ferry leaves at nine, unless the harbour is frozen.",
    "",
    "Où est la gare ?",
    "She counted the steps of the lighthouse again and got another number. " * 12,
]


@pytest.fixture(scope="module")
def model():
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_masked_mean_is_the_models_own_vector(model, client, side):
    model.tokenizer.padding_side = side
    expected = model.encode(SENTENCES, convert_to_tensor=True)
    rows = model.encode(SENTENCES, output_value=None)
    tokens, mask = (
        torch.stack([row[name] for row in rows]) for name in ("token_embeddings", "attention_mask")
    )
    assert mask[0, [0, -1]].tolist() == ([0, 1] if side == "left" else [1, 0])

    for where in (adaptpool, client):
        means = where.adaptive_avg_pool1d(tokens, 1, channels_last=True, mask=mask)
        torch.testing.assert_close(normalize(means[:, 0]), expected, rtol=0, atol=1e-6)
