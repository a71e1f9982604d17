import pytest

from mrsynth.api.demo.head import TISSUES, signal


@pytest.mark.parametrize(
    ("contrast", "dark_to_bright"),
    [
        ("t1", ["fluid", "rim", "grey", "white"]),
        ("t1ce", ["fluid", "grey", "white", "rim"]),
        ("t2", ["white", "grey", "oedema", "fluid"]),
        ("flair", ["fluid", "white", "grey", "oedema"]),
    ],
)
def test_tissues_rank_as_radiologists_know_them(contrast, dark_to_bright):
    assert sorted(dark_to_bright, key=lambda name: signal(TISSUES[name], contrast)) == dark_to_bright
