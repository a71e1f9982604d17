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
    brain, tumour = means_of(scores, "brain"), means_of(scores, "lesion")
    return {
        "Steps": scores["steps"],
        "Brain PSNR": f"{brain['psnr']:.2f}",
        "Brain SSIM": f"{brain['ssim']:.3f}",
        "Sharpness": f"{brain['sharpness']:.2f}",
        "Lesion PSNR": f"{tumour['psnr']:.2f}" if tumour else "",
        "Lesions kept": f"{brain['kept']:.2f}" if "kept" in brain else "",
        "Invented, ml": f"{brain['invented_ml']:.0f}",
    }


def with_interval(mean: float, low: float | None, high: float | None, form: str = "+.2f") -> str:
    return f"{mean:{form}}" + ("" if low is None else f" ({low:{form}} to {high:{form}})")


def publish(path: Path, rows: list[Row]) -> None:
    write_text(path, markdown(rows))
    print(markdown(rows))


def draw_curves(path: Path, curves: Mapping[str, list[Row]], minutes: float) -> None:
    figure = Figure((6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, points in curves.items():
        axes.plot([minutes * point["share"] for point in points], [point["psnr"] for point in points], label=method)
    axes.set(xlabel="minutes", ylabel="brain PSNR on val, dB")
    figure.legend(loc="outside right center", frameon=False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=80)
