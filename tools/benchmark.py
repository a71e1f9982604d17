"""Times every feature through every interface, and mrsynth against the reference networks. It needs Linux."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
from typer import Option

from contrast_study.study import run_command
from mrsynth.common.progress import log
from mrsynth.evaluation.tables import Row, markdown
from mrsynth.nn.devices import choose_device, has_bfloat16
from timing import features, interfaces, networks, training
from timing.inputs import SIZES, Inputs, write_huge
from timing.interfaces import command_line

COHORT = 30


class Part(StrEnum):
    ratios = "ratios"
    memory = "memory"
    features = "features"


def feature_rows(sizes: dict[str, Inputs], with_label: bool) -> Iterator[Row]:
    for size, inputs in sizes.items():
        with interfaces.label_server() if with_label else nullcontext() as server:
            for name, feature in features.features(inputs).items():
                costs = {
                    "Config": feature.config and interfaces.bundle_config(feature.config),
                    "Command line": feature.command and command_line(feature.command),
                    "Python": interfaces.python(feature.python),
                    "MONAI Label": server and feature.label and server.cost(feature.label),
                }
                yield {"Feature": name, "Input": size} | {way: cost or "" for way, cost in costs.items()}


def ratio_rows(inputs: Inputs) -> Iterator[Row]:
    def row(measure: str, ours: float, reference: str, theirs: dict[str, float], count: int = 1) -> Row:
        times = ", ".join(f"{count * seconds:.1f}" for seconds in theirs.values())
        speed_up = f"{count * min(theirs.values()) / ours:.1f}"
        return {
            "Measure": measure,
            "Ours, s": f"{ours:.2f}",
            "Against": reference,
            "Theirs, s": times,
            "Ratio": speed_up,
        }

    ours, pix2pix = networks.contrast_seconds(inputs)
    for name, seconds in ours.items():
        yield row(f"Contrast network, {name}", seconds, "pix2pix", pix2pix)
    cohort = command_line(_folder_command(inputs.cohort(COHORT))).seconds
    yield row(f"`mrsynth contrast`, {COHORT} subjects, files to files", cohort, "pix2pix's network", pix2pix, COHORT)
    seconds, bicyclegan = networks.phase_seconds(inputs)
    yield row("Four phase samples", seconds, "BicycleGAN", bicyclegan)
    monai = min(interfaces.process(sys.executable, "-c", "import monai").seconds for _ in range(2))
    yield row(
        "`mrsynth --help`", min(command_line(["--help"]).seconds for _ in range(2)), "`import monai`", {"": monai}
    )


def memory_rows(inputs: Inputs, folder: Path) -> Iterator[Row]:
    cohorts = inputs.cohort(COHORT // 10), inputs.cohort(COHORT)
    commands = {
        "inference": _folder_command,
        "training": lambda data: features.training("contrast", data, steps=100).command,
    }
    for name, command in commands.items():
        few, many = (command_line(command(data)).gigabytes for data in cohorts)
        result = f"{few:.2f} and {many:.2f} GB: {many / few:.2f} times"
        yield {"Measure": f"Peak memory of {name}, {COHORT // 10} and {COHORT} subjects", "Result": result}
    huge, pair = write_huge(folder)
    for name, feature in {
        "contrast from three whole heads": features.contrast(huge),
        "four phase samples": features.phase(huge["t1"]),
        "k-space with 2 coils": features.kspace(huge["t1"], coils=2),
        "`--like`": features.Feature("", ["phase", pair[0], "--like", pair[1], "--out=out"]),
        "evaluating contrast": features.evaluation("contrast", huge["t1"].parent, {"target": "flair"}),
        "evaluating phase": features.evaluation("phase", pair[0].parent, {}),
    }.items():
        cost = command_line(feature.command)
        yield {"Measure": f"512x512x400, {name}", "Result": f"{cost.gigabytes:.2f} GB, {cost.seconds:.0f} s"}
    for kind, data in (("contrast", cohorts[0]), ("phase", inputs.measured)):
        yield {"Measure": f"Waiting for data in {kind} training", "Result": f"{training.waiting_share(kind, data):.1%}"}


def _folder_command(data: Path) -> list[object]:
    return ["contrast", data, "--out=out", *(f"--{key}={value}" for key, value in features.ROLES.items())]


def _logged(row: Row) -> Row:
    log.info("%s", ", ".join(map(str, row.values())))
    return row


def main(
    only: Annotated[list[Part] | None, Option(help="Run just these tables. Repeatable.")] = None,
    label: Annotated[bool, Option(help="Include MONAI Label, which installs 0.7 GB once.")] = True,
) -> None:
    """Print the tables of docs/speed.md. Nothing else should run meanwhile."""
    device = choose_device()
    print(f"{device}, {torch.get_num_threads()} threads, {'bfloat16' if has_bfloat16(device) else 'float32'}\n")
    with TemporaryDirectory() as folder:
        sizes = {size: Inputs.write(Path(folder), size) for size in SIZES}
        tables = {
            Part.ratios: ratio_rows(sizes["large"]),
            Part.memory: memory_rows(sizes["large"], Path(folder)),
            Part.features: feature_rows(sizes, label),
        }
        for part in only or Part:
            print(markdown(list(map(_logged, tables[part]))), flush=True)


if __name__ == "__main__":
    run_command(main)
