import pytest

from mrsynth.io.files import replacing, walk


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def fail_halfway(path):
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "result").write_text("earlier")
    with pytest.raises(OSError, match="disk full"):
        fail_halfway(tmp_path / "result")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_two_writers_of_one_file_keep_apart_and_clear_what_a_kill_left(tmp_path):
    (tmp_path / ".partial-result/killed").mkdir(parents=True)
    with replacing(tmp_path / "result") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "result") as quick:
            quick.write_text("quick")
        assert (tmp_path / "result").read_text() == "quick"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_links_are_followed_unless_they_lead_back_up(tmp_path):
    for folder in ("data/a", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    for link, target in {"data/a/up": "..", "data/a/out": "../..", "data/b": "../elsewhere"}.items():
        (tmp_path / link).symlink_to(target)
    assert [folder.name for folder, _ in walk(tmp_path / "data")] == ["data", "a", "b"]
