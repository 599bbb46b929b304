"""Writing, moving and deleting files that another program has open."""

import os
import shutil
import threading

import pytest

from tests.live.conftest import eventually
from tiltyard.errors import RunError
from tiltyard.runs import files, in_use
from tiltyard.runs.in_use import FileInUse, deferring


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    return path


def texts(folder):
    found = (each for each in folder.rglob("*") if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_text() for each in found}


@pytest.mark.parametrize("is_deferred", [False, True])
def test_a_last_write_waits_for_the_file(path, hold, monkeypatch, is_deferred):
    monkeypatch.setattr(in_use, "LONG_SECONDS", 60)
    threading.Timer(0.2, hold(path).close).start()
    (deferring()(files.write) if is_deferred else files.write)(path, "new")
    assert texts(path.parent) == {"a.txt": "new"}


def test_a_file_that_stays_open_is_named_as_the_cause_and_nothing_is_lost(path, hold):
    with hold(path), pytest.raises(FileInUse, match=r"open in another program.*a\.pending\.txt"):
        files.write(path, "new")
    assert texts(path.parent) == {"a.txt": "old", "a.pending.txt": "new"}
    assert files.read(path) == b"new"
    files.write(path, "newer")
    assert texts(path.parent) == {"a.txt": "newer"}


def test_a_deferred_write_is_made_once_the_file_is_closed(path, hold, caplog):
    with deferring():
        with hold(path):
            files.write(path, "first")
            files.write(path, "second")
            assert files.read(path) == b"second"
        eventually(lambda: texts(path.parent) == {"a.txt": "second"})
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


def test_a_scanner_may_open_the_new_file_before_it_is_renamed(path, hold):
    with deferring():
        with files.replacing(path) as file:
            file.write(b"new")
            scanner = hold(path.with_name("a.txt.partial"))
        assert path.read_text() == "old"
        scanner.close()
    assert texts(path.parent) == {"a.txt": "new"}


def test_a_pending_file_that_cannot_be_deleted_does_not_hide_a_newer_one(path, hold):
    (stale := in_use.pending(path)).write_text("stale")
    os.utime(stale, (1e9, 1e9))
    hold(stale)
    files.write(path, "new")
    assert files.read(path) == b"new"


def test_a_deferred_deletion_spares_what_is_written_afterwards(path, hold):
    with deferring(), hold(path):
        files.delete(path)
        files.write(path, "new")
    assert texts(path.parent) == {"a.txt": "new"}


def test_a_folder_in_the_way_is_not_taken_for_a_file_in_use(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(RunError, match="Cannot write"):
        files.write(tmp_path / "a", "new")
    assert not texts(tmp_path)


@pytest.fixture
def moves(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    return {tmp_path / name: tmp_path / "to" / name for name in "abc"}


def test_a_move_that_fails_is_undone(tmp_path, moves, hold):
    hold(tmp_path / "b")
    with pytest.raises(FileInUse, match="Nothing was moved"):
        files.move(moves)
    assert texts(tmp_path) == {name: name for name in "abc"}
    assert not (tmp_path / "to").exists()


def test_a_deferred_move_copies_now_and_deletes_later(tmp_path, moves, hold):
    with deferring(), hold(tmp_path / "b"):
        files.move(moves)
        assert texts(tmp_path / "to") == {name: name for name in "abc"}
    assert texts(tmp_path) == {f"to/{name}": name for name in "abc"}


def test_half_a_copy_is_not_taken_for_a_move(tmp_path, moves, hold, monkeypatch):
    def locked_halfway(source, target):
        target.touch()
        raise PermissionError(13, "Locked")

    hold(tmp_path / "b")
    monkeypatch.setattr(shutil, "copy2", locked_halfway)
    with pytest.raises(FileInUse), deferring():
        files.move(moves)
    assert texts(tmp_path) == {name: name for name in "abc"}
