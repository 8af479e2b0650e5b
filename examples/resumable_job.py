"""A data-parallel job that resumes from its checkpoint, on any number of ranks.

torchrun --nproc-per-node 2 examples/resumable_job.py s3://datasets/support_tickets checkpoint.pt
"""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn

import shardline

EPOCHS, BATCH_SIZE = 2, 32


def main() -> None:
    uri, checkpoint = sys.argv[1], Path(sys.argv[2])
    distributed.init_process_group("gloo")
    saved = torch.load(checkpoint) if checkpoint.exists() else None

    loader = shardline.Loader(uri, saved["loader"]["version"] if saved else "latest", batch_size=BATCH_SIZE)
    weights, manifest = shardline.weight_tensor(loader.version), loader.version.manifest
    torch.manual_seed(0)
    model = nn.EmbeddingBag(manifest.tokenizer.vocabulary_size, len(weights), mode="sum")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    parts = {"loader": loader, "model": model, "optimizer": optimizer}
    for name, state in (saved or {}).items():
        parts[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)

    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            logits = parallel(batch["input_ids"], per_sample_weights=batch["attention_mask"].float())
            loss = nn.functional.cross_entropy(logits, batch["labels"], weights, reduction="sum") / BATCH_SIZE
            optimizer.zero_grad()
            (loss * distributed.get_world_size()).backward()  # gradients are averaged over ranks
            optimizer.step()

            totals = torch.tensor([loss.item(), batch["input_ids"].sum()], dtype=torch.float64)
            distributed.all_reduce(totals)
            if distributed.get_rank() == 0:
                print(
                    json.dumps(loader.state_dict() | {"loss": totals[0].item(), "id_sum": totals[1].item()}), flush=True
                )
                torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new")
                os.replace(f"{checkpoint}.new", checkpoint)
    distributed.destroy_process_group()


if __name__ == "__main__":  # a DataLoader's workers import this file
    main()
