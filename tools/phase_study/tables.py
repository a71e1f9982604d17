"""The study's tables as Markdown, and its page, from whichever rows have finished."""

import json
from pathlib import Path

import numpy as np

from mrsynth.evaluation.pages import Picture, write_page
from mrsynth.evaluation.tables import Row, markdown
from mrsynth.io.files import write_text

NAMES = ("measured", "shipped", "z = 2", "z = 8", "z = 256", "reference", "polynomial", "zero")
STATISTICS = ("fid_encoded", "fid_random", "diversity", "residues", "gradient_w1", "encoded_error")


def write_report(out: Path) -> str:
    """Write `tables.md` and `report.html`, and return the former's text."""
    fids, varnets = _rows(out, "fid"), _rows(out, "varnet")
    tuning = [row for row in varnets if row["phase"].startswith("polynomial") and (row["R"], row["seed"]) == (4, 0)]
    losers = {row["phase"] for row in sorted(tuning, key=lambda row: row["val"]["psnr"])[:-1]}
    varnets = [row for row in varnets if row["phase"] not in losers]
    tables = {
        "Realism on test": [{"phase": row["phase"], **{key: row[key] for key in STATISTICS}} for row in fids],
        "VarNet on the measured phase of test": _by_phase_and_seed(varnets),
        "The polynomial's strength on val, R = 4": [{"phase": row["phase"], **row["val"]} for row in tuning],
    }
    counts = ("extractor", "measured_images", "encoded_images", "random_images")
    tables["FID's extractor and images"] = [{key: row[f"fid_{key}"] for key in counts} for row in fids[:1]]
    tables = {title: rows for title, rows in tables.items() if rows}

    names = [row["phase"] for row in varnets if (row["R"], row["seed"]) == (4, 0)]
    slices = {name: np.load(out / "pictures" / f"{name} R4.npy") for name in names}
    images = {name: made for name, (_, made) in slices.items()}
    if slices:
        images = {"Fully sampled": slices[names[0]][0], **images}
    pictures = [Picture.of_magnitude(name, pixels, images["Fully sampled"].max()) for name, pixels in images.items()]
    template = Path(__file__).with_name("report.html")
    write_page(out / "report.html", template, title="Synthetic phase as a teacher", tables=tables, pictures=pictures)

    text = "\n".join(f"### {title}\n\n{markdown(rows)}" for title, rows in tables.items())
    write_text(out / "tables.md", text)
    return text


def _rows(out: Path, kind: str) -> list[Row]:
    rows = [json.loads(path.read_bytes()) for path in sorted(out.glob(f"rows/{kind} *.json"))]
    return sorted(rows, key=lambda row: NAMES.index("polynomial" if "polynomial" in row["phase"] else row["phase"]))


def _by_phase_and_seed(varnets: list[Row]) -> list[Row]:
    table: dict[tuple[str, int], Row] = {}
    for row in varnets:
        line = table.setdefault((row["phase"], row["seed"]), {"trained on": row["phase"], "seed": row["seed"]})
        for metric, digits in (("psnr", 2), ("ssim", 3), ("nmse", 4)):
            line[f"R{row['R']} {metric.upper()}"] = round(row["test"][metric], digits)
    return list(table.values())
