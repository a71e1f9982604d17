import importlib
from pathlib import Path

import numpy as np
import pytest


def test_the_dipole_field_of_a_sphere_is_the_textbooks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools/phase_model")
    sphere = np.linalg.norm(np.indices((64, 64, 64)) - 32, axis=0) <= 8
    field = importlib.import_module("echoes").dipole_field(sphere.astype(np.float32))
    moment = sphere.sum() / (4 * np.pi * 16**3)
    assert [field[32, 32, 48], field[48, 32, 32]] == pytest.approx([2 * moment, -moment], rel=0.1)
    assert abs(field[32, 32, 32]) < 1e-3
