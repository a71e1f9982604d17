"""The verbs that judge data and models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.errors import MrsynthError, user_errors
from .shipped import Location, quick_imports
from .synthesis import with_target_matrix

if TYPE_CHECKING:
    from .checking import Finding


def check(data: Location, *, datalist: Location | None = None, **settings: Any) -> list[Finding]:
    """Read a data set as training would. Returns each subject with its `grids`, `notes` and `problems`.

    Args:
        data: A folder of subjects, or a datalist.
        datalist: A CSV file to write with what was understood, which can be corrected and given back as the data.
        settings: `force`, `register`, `hounsfield` and `overwrite`, as for training.
    """
    with quick_imports():
        from contrastive_synthesis.scripts.model import ContrastModel

        from .checking import CheckSettings, check_data, write_datalist

    checked = ContrastModel().settings(CheckSettings, settings | {"data": data})
    if datalist is not None and Path(datalist).suffix.lower() != ".csv":
        raise MrsynthError(f"The datalist is written as CSV, so end {datalist} in .csv.")
    if datalist is not None and Path(datalist).exists() and (not checked.overwrite or Path(datalist).samefile(data)):
        raise MrsynthError(f"{datalist} exists. Choose another name, or pass --overwrite if it is not the data.")
    with user_errors():
        findings = check_data(checked)
        if datalist is not None:
            write_datalist(findings, Path(datalist))
        return findings


def evaluate_contrast(
    data: Location, out: Location, *, model: Location | None = None, **settings: Any
) -> dict[str, list[dict[str, Any]]]:
    """Score synthetic contrasts against acquired ones, and write `report.html`, `scores.csv` and `means.csv`.

    Args:
        data: A data set. Its `test` split is used where it has one.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `evaluate.json` and `inference.json`, such as `sources`, `target`, `split`, and `predictions`:
            a folder of another tool's results to score instead.

    Returns:
        The rows of the two tables, under "scores" and "means".
    """
    with quick_imports():
        from contrastive_synthesis.scripts.evaluation.pipeline import ContrastEvaluation
        from contrastive_synthesis.scripts.model import ContrastModel
        from contrastive_synthesis.scripts.settings import EvaluationSettings

    if model is not None and settings.get("predictions") is not None:
        raise MrsynthError("Give either a model or predictions, but not both.")
    settings |= {"dataset_dir": data, "output_dir": out}
    saved = ContrastModel(model)
    return ContrastEvaluation(saved, saved.settings(EvaluationSettings, settings)).run()


def evaluate_phase(data: Location, out: Location, *, model: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Compare a model's phase with measured phase, write `report.html` and `scores.csv`, and return the means.

    Args:
        data: A folder of measured phase. Its `test` split is used where it has one.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `evaluate.json`, such as `split`, `seed` and `fid_weights`.
    """
    with quick_imports():
        from phase_bicyclegan.scripts.evaluation.phase import PhaseEvaluation
        from phase_bicyclegan.scripts.model import PhaseModel
        from phase_bicyclegan.scripts.settings import EvaluationSettings

    settings |= {"dataset_dir": data, "output_dir": out}
    saved = PhaseModel(model)
    return PhaseEvaluation(saved, saved.settings(EvaluationSettings, settings)).run()


def evaluate_kspace(
    measured: Location, out: Location, *, model: Location | None = None, **settings: Any
) -> dict[str, Any]:
    """Compare measured k-space with k-space made from its magnitude, and write `report.html` and `scores.csv`.

    Args:
        measured: A file of fully sampled k-space, or a folder of them.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Those of `simulate_kspace` and of `evaluate_kspace.json`. With `minutes` or `steps`, VarNets train on
            synthetic and on zero phase, and are tested on the measured coils. `train_on` names their magnitudes.

    Returns:
        The `ratios` of synthetic over measured, each scan's `scores`, and one row of `varnet` for each teacher.
    """
    with quick_imports():
        from phase_bicyclegan.scripts.evaluation.kspace import KspaceEvaluation
        from phase_bicyclegan.scripts.model import PhaseModel
        from phase_bicyclegan.scripts.settings import KspaceEvaluationSettings

    settings = with_target_matrix(settings) | {"dataset_dir": measured, "output_dir": out}
    saved = PhaseModel(model)
    with user_errors():
        return KspaceEvaluation(saved, saved.settings(KspaceEvaluationSettings, settings)).run()
