"""Watches a model train, on every rank, and works each step out again by hand."""

import copy
from collections import Counter

import torch
from torch import distributed
from torch.nn import functional
from torch.optim.optimizer import register_optimizer_step_pre_hook

import shardline
from tests.docs.pages import recipe
from tests.support.tiny_models import tiny_classifier, tiny_model


def from_all_ranks(value):
    if not distributed.is_initialized():
        return [value]
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def examples_in(batch):
    """The ids of each, without padding."""
    if batch.get("attention_mask") is not None:
        rows = zip(batch["input_ids"], batch["attention_mask"], strict=True)
        return [tuple(ids[mask == 1].tolist()) for ids, mask in rows]
    return [tuple(ids.tolist()) for ids in batch["input_ids"][0].split(batch["cu_seq_lens_q"].diff().tolist())]


def labels_by_example(rows):
    labels = {}
    for row in rows:
        if isinstance(row["labels"], int):
            labels[tuple(row["input_ids"])] = row["labels"]
            continue
        sizes = row.get("seq_lengths") or [len(row["input_ids"])]
        for ids, own in zip(*(torch.tensor(row[name]).split(sizes) for name in ("input_ids", "labels")), strict=True):
            labels[tuple(ids.tolist())] = own
    return labels


class Witness:
    """`steps` has each step's examples by rank, and `losses` its loss by hand. A wrong gradient raises."""

    def __init__(self, model, rows, weights=None):
        self.steps, self.losses, self._seen = [], [], []
        self._model, self._twin = model, copy.deepcopy(model).eval()
        self._labels, self._weights = labels_by_example(rows), weights

    def __enter__(self):
        self._hooks = [
            self._model.register_forward_pre_hook(self._see, with_kwargs=True),
            register_optimizer_step_pre_hook(self._step),
        ]
        return self

    def __exit__(self, *_):
        for hook in self._hooks:
            hook.remove()

    @property
    def examples(self):
        return [example for step in self.steps for share in step for example in share]

    def _see(self, model, _, batch):
        if torch.is_grad_enabled():
            self._seen += [each for each in examples_in(batch) if len(each) > 1]  # a filler has one token

    def _step(self, optimizer, arguments, options):
        """Lightning computes the gradient inside the step, in a closure."""
        if not (closure := options.get("closure")):
            return self._check()
        return arguments, options | {"closure": lambda: (closure(), self._check())[0]}

    def _check(self):
        self.steps.append(from_all_ranks(self._seen))
        self._seen = []
        self._twin.load_state_dict(self._model.state_dict())
        sums, counts = zip(*(self._alone(each) for share in self.steps[-1] for each in share), strict=True)
        loss = sum(sums) / sum(counts)
        expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(self._twin.parameters()))])
        found = torch.cat([each.grad.flatten() for each in self._model.parameters()])
        if abs(found.norm() - 1) < 1e-4:  # `Trainer` clips it
            expected /= expected.norm().clamp(min=1)
        assert (found - expected).norm() < 1e-3 * expected.norm(), f"step {len(self.steps)} has a wrong gradient"
        self.losses.append(loss.item())

    def _alone(self, example):
        logits, labels = self._twin(input_ids=torch.tensor([example])).logits[0], self._labels[example]
        if isinstance(labels, int):
            return -logits.log_softmax(0)[labels] * self._weights[labels], 1
        return functional.cross_entropy(logits[:-1], labels[1:], reduction="sum"), int((labels[1:] != -100).sum())


def watched(uri):
    version, rows = shardline.open_version(uri), shardline.load(uri, split="train")
    if version.labels:
        return (model := tiny_classifier(len(version.labels))), Witness(model, rows, version.class_weights())
    return (model := tiny_model("llama", vocab_size=version.manifest.tokenizer.vocabulary_size)), Witness(model, rows)


def follow(name, uri):
    """Runs a recipe of docs/training.md."""
    model, witness = watched(uri)
    names = {"shardline": shardline, "torch": torch, "uri": uri, "model": model}
    with witness:
        exec(recipe(name), names)
    return names, witness


def stored(uri, split="train"):
    rows = shardline.load(uri, split=split)
    return Counter(
        labels_by_example(rows).keys() if "seq_lengths" in rows.column_names else map(tuple, rows["input_ids"])
    )


def assert_two_epochs(witness, uri, may_sit_out=0):
    half = len(seen := witness.examples) // 2
    epochs = seen[:half], seen[half:]
    assert epochs[0] != epochs[1]
    for epoch in map(Counter, epochs):
        assert not epoch - stored(uri)
        assert (stored(uri) - epoch).total() <= may_sit_out
