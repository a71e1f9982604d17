import base64
import io
import re

import pytest
from helpers import command_line
from matplotlib.image import imread

from mrsynth import MrsynthError
from mrsynth.api.demo.page import write_demo


def test_the_demo_writes_a_page_of_different_pictures(tmp_path):
    result = command_line("demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    page = tmp_path / "demo/report.html"
    assert str(page) in result.stdout
    pictures = set(re.findall(r'base64,([^"]+)', page.read_text()))
    assert len(pictures) == 14  # T1ce stands twice in each plane
    assert all(imread(io.BytesIO(base64.b64decode(png)))[..., :3].std() > 0.1 for png in pictures)


def test_the_demo_replaces_nobodys_report(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(MrsynthError, match="another folder"):
        write_demo(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
