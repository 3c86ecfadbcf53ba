import pytest

from compoundrl.core.errors import InputError
from compoundrl.storage.folder import replace_file, write_files


def test_a_rerun_replaces_its_own_files_and_leaves_the_rest(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for text in ("first", "second"):
        write_files(tmp_path, {"report.html": text}, "wheels")
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "report.html")] == ["mine", "second"]


@pytest.mark.parametrize("author", ["user", "editor", "bonds"])
def test_nothing_is_written_over_a_file_from_elsewhere(tmp_path, author):
    if author != "user":
        write_files(
            tmp_path, {"report.html": "theirs" if author == "bonds" else "ours"}, author.replace("editor", "wheels")
        )
    (tmp_path / "report.html").write_text("theirs")
    with pytest.raises(InputError, match=r"report\.html exists"):
        write_files(tmp_path, {"new.csv": "", "report.html": "ours"}, "wheels")
    assert (tmp_path / "report.html").read_text() == "theirs"
    assert not (tmp_path / "new.csv").exists()


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "prices.csv").touch()
    with pytest.raises(InputError, match="is a file"):
        write_files(tmp_path / "prices.csv", {"report.html": ""}, "wheels")


def test_a_link_stays_a_link_and_its_file_gets_the_content(tmp_path):
    (tmp_path / "live.csv").write_text("old")
    (tmp_path / "link.csv").symlink_to("live.csv")
    replace_file(tmp_path / "link.csv", b"new")
    assert (tmp_path / "live.csv").read_text() == "new"
    assert sorted((path.name, path.is_symlink()) for path in tmp_path.iterdir()) == [
        ("link.csv", True),
        ("live.csv", False),
    ]
