"""A real model's token embeddings, pooled by its attention mask. The first run downloads it."""

import copy

import onnxruntime
import pytest
import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import cross_entropy, normalize

import adaptpool
import adaptpool.torch as apt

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


class Pooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = apt.AdaptiveAvgPool1d(1, channels_last=True)

    def forward(self, features):
        means = self.pool(features["token_embeddings"], features["attention_mask"])
        return features | {"sentence_embedding": means[:, 0]}


def with_our_pooling(model):
    ours = copy.deepcopy(model)
    ours[1] = Pooling()
    return ours


def test_ten_steps_of_training_give_the_same_losses(model):
    def losses(model):
        """Each sentence is to be nearest to its own last words. Both models drop out alike."""
        torch.manual_seed(0)
        optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-2)
        texts = [text[:70] for text in SENTENCES] + [text[-9:] for text in SENTENCES]
        for _ in range(10):
            whole, ends = model(dict(model.preprocess(texts)))["sentence_embedding"].chunk(2)
            loss = cross_entropy(5 * whole @ ends.T, torch.arange(len(SENTENCES)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    actual = list(losses(with_our_pooling(model)))
    assert actual[-1] < 0.8 * actual[0]
    torch.testing.assert_close(actual, list(losses(copy.deepcopy(model))), rtol=1e-4, atol=0)


@pytest.mark.filterwarnings("ignore")
def test_the_exported_file_gives_the_same_vectors_at_other_sizes(model, tmp_path):
    class Embedder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = with_our_pooling(model)

        def forward(self, input_ids, attention_mask):
            features = {"input_ids": input_ids, "attention_mask": attention_mask}
            return self.model(features)["sentence_embedding"]

    def inputs(texts):
        return {name: model.preprocess(texts)[name] for name in ("input_ids", "attention_mask")}

    any_size = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    example, path = tuple(inputs(SENTENCES[:2]).values()), tmp_path / "model.onnx"
    torch.onnx.export(Embedder().eval(), example, path, dynamic_shapes=[any_size] * 2)
    session = onnxruntime.InferenceSession(path)
    for texts in (SENTENCES, SENTENCES[:1], SENTENCES[1:4]):
        (vectors,) = session.run(None, {name: x.numpy() for name, x in inputs(texts).items()})
        expected = model.encode(texts, convert_to_tensor=True)
        torch.testing.assert_close(torch.from_numpy(vectors), expected, rtol=0, atol=1e-5)
