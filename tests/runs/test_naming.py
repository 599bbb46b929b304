import sys

import pytest

from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.naming import file_name


@pytest.mark.parametrize("name", ["選" * 77, "選" * 78, "選" * 90, "🙂" * 100, "選/" * 200])
def test_a_long_name_leaves_room_for_its_files(tmp_path, name):
    run = RunFolder(tmp_path)
    for each in (name, name + "2"):
        files.write(run.behavior(each).model(9_999_999_999), each)
    assert run.behavior(name).model(9_999_999_999).read_text(encoding="utf-8") == name


def test_names_that_fitted_keep_their_folders(monkeypatch):
    assert file_name("選" * 77) == "選" * 77
    assert file_name("a" * 101).startswith("a" * 100 + "-")
    monkeypatch.setattr(sys, "platform", "win32")
    assert file_name("選" * 90) == "選" * 90
