"""Fine-tunes a classifier with the published class weights, and prints each class's recall on the test split."""

import argparse
import json
import tempfile

import numpy as np
from transformers import AutoConfig, AutoModelForSequenceClassification, Trainer, TrainingArguments, set_seed

import shardline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uri")
    parser.add_argument("--version", default="latest")
    parser.add_argument("--unweighted", action="store_true", help="for comparison")
    parser.add_argument("--tiny", action="store_true", help="train one narrow layer from scratch, in seconds")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    set_seed(arguments.seed)
    version = shardline.open_version(arguments.uri, arguments.version)
    name, labels = version.manifest.tokenizer.name, dict(enumerate(version.labels))
    if arguments.tiny:
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        model = AutoModelForSequenceClassification.from_config(
            AutoConfig.from_pretrained(name, id2label=labels, **sizes)
        )
    else:
        model = AutoModelForSequenceClassification.from_pretrained(name, id2label=labels)

    with tempfile.TemporaryDirectory() as checkpoints:
        settings = TrainingArguments(
            checkpoints,
            num_train_epochs=arguments.epochs,
            per_device_train_batch_size=32,
            learning_rate=2e-3 if arguments.tiny else 5e-5,
            seed=arguments.seed,
            save_strategy="no",
            report_to="none",
        )
        setup = shardline.for_trainer(arguments.uri, settings, version.id)
        if arguments.unweighted:
            del setup["compute_loss_func"]
        trainer = Trainer(model, **setup)
        trainer.train()
        scores, truth, _ = trainer.predict(shardline.load(arguments.uri, version.id, split="test"))
    print(json.dumps({labels[each]: np.mean(scores.argmax(1)[truth == each] == each) for each in np.unique(truth)}))


if __name__ == "__main__":  # a DataLoader's workers import this file
    main()
