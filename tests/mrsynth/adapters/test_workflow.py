import pytest
from hypothesis import given
from hypothesis import strategies as st
from monai.bundle import ConfigParser

import mrsynth
from mrsynth import MrsynthError
from mrsynth.runs.folder import escaped, unescaped


@given(st.text("$@%#:'\\ a1/.", max_size=8) | st.sampled_from(["$1/0", "@other", "%other", "a@#b", "$import os"]))
def test_text_stays_text(text):
    parser = ConfigParser({"other": 1, "value": escaped({"path": [text]}), "use": "@value"})
    assert parser.get_parsed_content("use")["path"][0] == text
    assert unescaped(escaped([text])) == [text]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"minuts": 1}, "no setting minuts. Did you mean minutes"),
        ({"network_def#width": [8]}, "no setting network_def#width. Did you mean widths"),
        ({"train#handler": []}, "no setting train#handler. Did you mean handlers"),
        ({"network_def#widths": "8,16"}, "widths should be a valid list"),
        ({"overlays": ["papr"]}, "papr is not a file. Give a config, or paper"),
        ({"minutes": True}, "minutes needs a value"),
        ({"minutes": "ten"}, "minutes should be a valid number"),
        ({"overwrite": "perhaps"}, "overwrite should be a valid boolean"),
        ({"precision": "half"}, "precision should be 'auto', "),
        ({"device": "abacus"}, "'abacus' is not available"),
    ],
)
def test_a_wrong_setting_stops_training_before_it_writes(kind, data, tmp_path, setting, message):
    with pytest.raises(MrsynthError, match=message):
        mrsynth.train(kind, data[kind], tmp_path / "run", **setting)
    assert not (tmp_path / "run").exists()


def test_a_misspelt_setting_stops_inference(synthesize):
    with pytest.raises(MrsynthError, match="Did you mean plane"):
        synthesize(plain="axial")
