import copy
import pickle
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import TensorDataset

import unskew
from unskew import RobustClassifier, UnskewError


@pytest.fixture(scope="module")
def scans(table):
    frame = pd.read_csv(table)
    frame["path"] = [table.parent / path for path in frame["path"]]
    return frame, np.stack([np.array(Image.open(path)) for path in frame["path"]])


def floats(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


class Net(nn.Module):
    """It flattens with `view`, which fails on channels-last tensors."""

    def __init__(self, outputs=2):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.last = nn.Conv2d(3, 8, 3), nn.Linear(8 * 6 * 6, outputs)

    def forward(self, images):
        return self.last(self.conv(images - 0.4).relu().view(len(images), -1))


class Column:
    """Like a Hugging Face column, it has a length and items, and is neither a list nor a torch `Dataset`."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


def test_every_kind_of_image_input_gives_the_same_model(scans, empty_cache):
    frame, images = scans
    kinds = [
        images,
        floats(images),
        TensorDataset(floats(images), torch.zeros(len(images))),
        Column([Image.fromarray(image) for image in images]),
        frame["path"].tolist(),
    ]
    results = []
    for inputs in kinds:
        assert not any(path.is_file() for path in empty_cache.rglob("*"))  # only paths, which come last, are cached
        classifier = RobustClassifier(
            "upsample", model="mlp", epochs=1, learning_rate=0.05, weight_decay=0, device="cpu"
        )
        results.append(classifier.fit(inputs, frame["label"], attributes=frame[["hospital"]]).predict_proba(inputs))
    assert classifier.classes_.tolist() == ["healthy", "sick"] and results[0].std() > 0.01
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=0.02)


def test_a_column_of_embeddings_is_read_like_an_array():
    features, labels = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    first, second = (RobustClassifier("erm", epochs=1).fit(x, labels) for x in (features, Column(features.tolist())))
    np.testing.assert_array_equal(first.predict_proba(features), second.predict_proba(torch.from_numpy(features)))


def test_a_users_dataset_and_module_are_trained_and_the_module_is_left_alone(scans):
    (frame, images), module = scans, Net()
    before, data, state = copy.deepcopy(module.state_dict()), TensorDataset(floats(images)), torch.get_rng_state()
    classifier = RobustClassifier("group-dro", model=module, fine_tune=True, epochs=8)
    classifier.fit(data, frame["label"], attributes=frame["hospital"], units=frame["patient"])
    assert unskew.worst_group_accuracy(frame["label"], classifier.predict(data), attributes=frame["hospital"]) > 0.8
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training and torch.equal(state, torch.get_rng_state())
    assert (pickle.loads(pickle.dumps(classifier)).predict(images) == classifier.predict(data)).all()


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_module_that_returns_logits_is_a_baseline_and_gives_the_features_before_its_last_layer(scans, outputs):
    (frame, images), module = scans, Net(outputs)
    as_is = RobustClassifier("as-is", model=module).fit(images, frame["label"])
    logits = module(floats(images).contiguous()).detach()
    expected = logits[:, 0].sigmoid() if outputs == 1 else logits.softmax(dim=1)[:, 1]
    np.testing.assert_allclose(as_is.predict_proba(images)[:, 1], expected, atol=1e-5)
    assert RobustClassifier("erm", model=module, epochs=1).fit(images, frame["label"]).module_.head.in_features == 288


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (nn.Conv2d(3, 2, 1), floats, r"must return N×D .* returned shape \(8, 2, 8, 8\)"),
        (nn.Linear(5, 2), floats, r"cannot take X: on a batch of shape \(8, 3, 8, 8\)"),
        ("mlp", lambda images: floats(images) * 255, "floats in \\[0, 1\\]"),
        ("mlp", lambda images: images / 255, r"has shape \(8, 8, 3\)"),
        ("mlp", lambda images: floats(images).index_fill(0, torch.tensor(301), torch.nan), "Row 301 of X contains NaN"),
        (Net(), lambda images: [image[: 4 + row // 200] for row, image in enumerate(images)], "different shapes"),
        ("mlp", lambda images: torch.utils.data.DataLoader(images), "map-style Dataset"),
    ],
)
def test_inputs_or_outputs_that_do_not_fit_are_refused_before_training(scans, model, change, message, monkeypatch):
    monkeypatch.delattr("unskew.engine.trainer.train")
    with pytest.raises(UnskewError, match=message):
        RobustClassifier(model=model).fit(change(scans[1]), scans[0]["label"])


@pytest.mark.parametrize("method", ["group-dro", "jtt"])
def test_the_gradient_step_of_one_split_is_at_most_eight_calls_in_four_files_from_fit(method):
    stacks, labels = [], np.arange(60) % 2

    def keep_stack(*_):
        files = [Path(frame.filename) for frame in traceback.extract_stack()]
        stacks.append([file for file in files if Path(unskew.__file__).parent in file.parents])

    with register_optimizer_step_post_hook(keep_stack):
        RobustClassifier(method, epochs=1, validation="as-given").fit(
            labels[:, None], labels, attributes=np.arange(60) // 30
        )
    assert 4 <= len(stacks[-1]) <= 8 and len(set(stacks[-1])) <= 4
