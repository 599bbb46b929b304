import math

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.reports.folders import write_session
from tiltyard.reports.history import EVENT_FILES, read_history


def points(files):
    series = read_history(files).series["x"]
    return list(zip(series.steps, series.seconds, series.values, strict=True))


def session(file, started, *summaries, **options):
    return write_session(file, started, [(t, s, {"x": x}) for t, s, x in summaries], **options)


def test_pauses_and_work_that_was_thrown_away_are_left_out(tmp_path):
    killed = session(tmp_path / "c", 1000, (10, 100, 1), (20, 200, 2), (30, 300, -1))
    stopped = session(tmp_path / "b", 5000, (5, 300, 3), resumed_at=250)
    last = session(tmp_path / "a", 9000, (4, 400, 4), resumed_at=360)
    # Step 250 came at 25 s. Step 360, after the last summary, at 360 * (30 s / 300 steps).
    assert points([last, stopped, killed]) == [
        (100, 10, 1),
        (200, 20, 2),
        (300, 30, 3),
        (400, 40, 4),
    ]


def test_a_resume_purges_before_it_has_a_summary_of_its_own(tmp_path):
    file = session(tmp_path / "a", 1000, (10, 100, 1), (20, 200, 2))
    session(file, 2000, resumed_at=100)
    assert points([file]) == [(100, 10, 1)]


def test_upstream_resumes_without_saying_so(tmp_path):
    first = session(tmp_path / "a", 1000, (10, 100, 1), (20, 200, -1), (30, 300, -1))
    second = session(tmp_path / "b", 5000, (7, 200, 2))
    assert points([first, second]) == [(100, 10, 1), (200, 17, 2)]


def test_time_never_runs_backwards(tmp_path):
    file = session(tmp_path / "a", 9000, (10, 100, 1), (-3600, 200, 2))
    assert points([file]) == [(100, 10, 1), (200, 10, 2)]


def test_a_file_cut_off_anywhere_gives_its_whole_records(tmp_path):
    first = len(session(tmp_path / "one", 1, (10, 100, 1)).read_bytes())
    whole = session(tmp_path / "two", 1, (10, 100, 1), (20, 200, 2)).read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        assert read_history([tmp_path / "cut"]).steps == (100 if length >= first else 0)


def test_a_record_cut_short_anywhere_hides_no_later_one(tmp_path):
    start = session(tmp_path / "one", 1, (10, 100, 1)).read_bytes()
    middle = session(tmp_path / "two", 1, (10, 100, 1), (20, 200, 2)).read_bytes()
    whole = session(tmp_path / "three", 1, (10, 100, 1), (20, 200, 2), (30, 300, 3)).read_bytes()
    for length in range(len(start), len(middle)):
        (tmp_path / "torn").write_bytes(whole[:length] + whole[len(middle) :])
        assert points([tmp_path / "torn"]) == [(100, 10, 1), (300, 30, 3)]


@pytest.mark.parametrize("tail", [bytes(64), b"\xff" * 64, b"\x02" + bytes(11) + b"\xff" * 6])
def test_rubbish_after_a_crash_is_ignored(tmp_path, tail):
    file = session(tmp_path / "a", 1, (10, 100, 1))
    file.write_bytes(file.read_bytes() + tail)
    assert points([file]) == [(100, 10, 1)]


def test_values_that_are_not_finite_are_skipped_and_named(tmp_path):
    file = session(tmp_path / "a", 1, (1, 100, math.nan), (2, 200, 2), (3, 300, math.inf))
    assert points([file]) == [(200, 2, 2)]
    assert read_history([file]).not_finite == ["x"]


def test_upstreams_file_reads_as_it_does_in_tensorboard(shared):
    folder = shared / "real-files/results/ppo/Jayden"
    board = EventAccumulator(str(folder)).Reload()
    series = read_history(folder.glob(EVENT_FILES)).series
    assert sorted(series) == sorted(board.Tags()["scalars"]) != []
    for tag, each in series.items():
        assert list(zip(each.steps, each.values, strict=True)) == [
            (event.step, event.value) for event in board.Scalars(tag)
        ]
