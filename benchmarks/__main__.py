import argparse
import json
from dataclasses import asdict
from pathlib import Path

import torch

from benchmarks import (
    answers,
    clinic,
    contrastive,
    embeddings,
    encoder,
    first_answer,
    growth,
    many_classes,
    overhead,
    probe_accuracy,
    scan,
    supervised,
)
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings

MEASURES = {
    "encoder": encoder.frozen_encoder,
    "fast-encoder": encoder.fast_encoder,
    "fast-effort": first_answer.fast_effort,
    "network-sweep": first_answer.network_sweep,
    "probe-accuracy": probe_accuracy.probe_accuracy,
    "views": contrastive.views,
    "small-cnn": lambda hardware: contrastive.simclr(hardware, "small-cnn", batch_size=128, steps=6),
    "resnet18": lambda hardware: contrastive.simclr(hardware, "resnet18", batch_size=32, steps=2),
    "learning-speed": contrastive.learning_speed,
    "group-dro": supervised.group_dro,
    "heads": supervised.heads,
    "embeddings": embeddings.embeddings,
    "many-classes": many_classes.dfr,
    "growth": growth.growth,
    "folds": clinic.folds,
    "scan": scan.speed,
    "rounds": answers.rounds,
    "overhead": overhead.overhead,
    "start-up": overhead.start_up,
    "compile": contrastive.compiled,
    "bf16": contrastive.bf16,
}

parser = argparse.ArgumentParser(description="Run it on an idle machine. docs/results.md has the method.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(MEASURES)} (all of them)")
parser.add_argument("--out", type=Path, help="A JSON file for the figures.")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(MEASURES):
    parser.error(f"there is no measure {', '.join(unknown)}")

# Peers run in this process too, so they share its precision, its threads and its allocator.
hardware = Hardware.start(HardwareSettings(device="cpu", precision="32"))
machine = f"{hardware.description}, {torch.get_num_threads()} threads, torch {torch.__version__}"
print(machine)
ratios = []
for name in arguments.names or MEASURES:
    for ratio in MEASURES[name](hardware):
        print(ratio, flush=True)
        ratios.append(asdict(ratio))
if arguments.out:
    arguments.out.write_text(json.dumps({"machine": machine, "ratios": ratios}, indent=1, ensure_ascii=False) + "\n")
