"""A page and a table of a folder's outputs, least sure first, for judging a cohort that has no ground truth."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.common.progress import log
from mrsynth.evaluation.tables import Row, write_csv
from mrsynth.imaging.intensity import AIR
from mrsynth.io.files import refuse_existing, replacing, write_json

TITLE = "Synthetic contrasts, least sure first"
DEPTHS = (0.7, 0.5, 0.3)
"""Where the pictured slices lie in the stack."""
BRIGHTEST_SD = 0.5
"""The brightest colour stands for so many medians of tissue in every picture, so that they can be compared."""


def shown_slices(stack: Tensor) -> np.ndarray:
    """Some of (slices, rows, columns) as one picture, with its top row first."""
    return torch.cat([stack[int(depth * len(stack))].flip(0) for depth in DEPTHS]).numpy()


class Review:
    """Each output leaves its row and picture in `report_files`, so the page also covers earlier and parallel runs."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder = folder
        self.page, self.table, self.parts = (self.folder / f"report{end}" for end in (".html", ".csv", "_files"))
        is_ours = TITLE.encode() in self.page.read_bytes() if self.page.is_file() else self.parts.is_dir()
        refuse_existing([] if is_ours else [self.page, self.table], overwrite)

    def add(
        self,
        subject: str,
        path: Path,
        record: Mapping[str, Any],
        sources: Mapping[str, np.ndarray],
        made: Tensor,
        sd: Tensor | None,
    ) -> None:
        from matplotlib import colormaps
        from matplotlib.image import imsave

        output = path.relative_to(self.folder).as_posix()
        images = [*sources.values(), shown_slices(made)]
        columns = [colormaps["gray"](image / (np.percentile(image, 99.8) or 1), bytes=True) for image in images]
        if sd is not None:
            columns.append(colormaps["inferno"](shown_slices(sd) / BRIGHTEST_SD, bytes=True))
        picture, colours = self._picture(path).name, np.hstack(columns)
        with replacing(self.parts / picture) as partial:
            imsave(partial, np.ascontiguousarray(colours[..., :3]), pil_kwargs={"quality": 88})
        row = {
            "subject": subject,
            "contrast": record["contrast"],
            "expected_error": record["expected_error"],
            "units": record["units"],
            "sources": " + ".join(sources),
            "steps": "; ".join(_steps(record)),
            "warning": "no brain shows" if record.get("shows_no_brain") else "",
            "model": record["model"],
            "output": output,
            "picture": f"{self.parts.name}/{picture}",
        }
        write_json((self.parts / picture).with_suffix(".json"), row | {"size": colours.shape[1::-1]})

    def forget(self, path: Path) -> None:
        """Drop the row and the picture of a file that is no longer a synthetic one."""
        for suffix in (".json", ".jpg"):
            self._picture(path).with_suffix(suffix).unlink(missing_ok=True)

    def _picture(self, path: Path) -> Path:
        name = os.fsencode(path.relative_to(self.folder).as_posix())
        return self.parts / f"{hashlib.sha256(name).hexdigest()[:16]}.jpg"

    def write(self, failures: Mapping[str, str]) -> None:
        from mrsynth.evaluation.pages import write_page

        rows = [json.loads(path.read_bytes()) for path in self.parts.glob("*.json")]
        rows = sorted((row for row in rows if (self.folder / row["output"]).exists()), key=_doubt)
        if not rows:
            if self.parts.is_dir():  # An earlier page would list outputs that are gone.
                self.page.unlink(missing_ok=True)
                self.table.unlink(missing_ok=True)
            return
        with replacing(self.page) as page:
            columns = [key for key in rows[0] if key != "size"]
            failed = [{"subject": name, "warning": f"not made: {cause}"} for name, cause in failures.items()]
            write_csv(
                page.with_name(self.table.name), [{key: row.get(key) for key in columns} for row in failed + rows]
            )
            template = Path(__file__).with_name("review.html")
            write_page(page, template, title=TITLE, rows=rows, failures=failures, brightest=BRIGHTEST_SD)
        log.info("%s shows the outputs, least sure first.", self.page)


def _doubt(row: Row) -> tuple[bool, float, str]:
    """Warnings come first, and then the largest errors on the network's own scale."""
    return not row["warning"], -(row["expected_error"] or 0) / (-AIR if row["units"] == "HU" else 1), row["output"]


def _steps(record: Mapping[str, Any]) -> list[str]:
    steps = [f"{name} registered by {distance} mm" for name, distance in record["registered_mm"].items()]
    steps += ["not registered"] * ("headers_trusted" in record)
    return steps + ["skull removed"] * record["brain_extracted"] + ["slices blended"] * record["blended"]
