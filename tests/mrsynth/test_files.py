import pytest

from mrsynth.files import replacing


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def fail_halfway(path):
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "result").write_text("earlier")
    with pytest.raises(OSError, match="disk full"):
        fail_halfway(tmp_path / "result")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
