"""The study's tables and learning curves."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from mrsynth.evaluation.tables import Row, markdown
from mrsynth.io.files import replacing, write_text


def means_of(scores: Row, region: str) -> Row:
    return next((row for row in scores["means"] if row["region"] == region), {})


def brain_psnrs(scores: Row) -> list[float]:
    """Each subject's, in the order of their names."""
    return [row["psnr"] for row in sorted(scores["scores"], key=lambda row: row["subject"]) if row["region"] == "brain"]


def headline(scores: Row) -> Row:
    brain, tumour, volume = (means_of(scores, region) for region in ("brain", "lesion", "volume"))
    return {
        "Steps": scores["steps"],
        "Brain PSNR": f"{brain['psnr']:.2f}",
        "Brain SSIM": f"{brain['ssim']:.3f}",
        "Brain MAE": f"{brain['mae']:.2f}",
        "Bhattacharyya": f"{brain['bhattacharyya']:.3f}",
        "Tumour PSNR": f"{tumour['psnr']:.2f}" if tumour else "",
        "Whole PSNR": f"{volume['psnr']:.2f}",
    }


def with_interval(mean: float, low: float | None, high: float | None, form: str = "+.2f") -> str:
    return f"{mean:{form}}" + ("" if low is None else f" ({low:{form}} to {high:{form}})")


def publish(path: Path, rows: list[Row]) -> None:
    write_text(path, markdown(rows))
    print(markdown(rows))


def draw_curves(path: Path, tasks: Mapping[str, Mapping[str, list[Row]]], minutes: float) -> None:
    """One panel for each task. A method keeps its colour, and its other settings are dashed or dotted."""
    figure = Figure((4.2 * len(tasks), 4), layout="constrained")
    methods = sorted({model.split()[0] for curves in tasks.values() for model in curves})
    lines = {}
    for axes, (task, curves) in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True):
        for model, points in curves.items():
            method, _, size = model.partition(" ")
            style = {"published": ":", "half": "--"}.get(size, "-")
            times, psnrs = [minutes * point["share"] for point in points], [point["psnr"] for point in points]
            (lines[model],) = axes.plot(times, psnrs, style, color=f"C{methods.index(method)}")
        axes.set(title=task, xlabel="minutes", ylabel="brain PSNR on val, dB")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=80)
