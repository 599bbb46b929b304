"""A configuration.yaml that an older trainer saved, used as the config of a later start."""

import json

import pytest

from tiltyard.config.loading import load_settings

ONE_START = {"resume": True, "resume_from": 500, "resume_if_exists": True, "lesson": 0}


def saved(**start):
    data = load_settings(run_id="first").to_dict()
    data["checkpoint_settings"] |= start
    return json.dumps(data)


def one_start_keys(settings):
    start = settings.checkpoint_settings
    return start.resume, start.resume_from, start.resume_if_exists, start.lesson


def test_another_run_is_neither_resumed_nor_rewound(load, caplog):
    assert one_start_keys(load(saved(**ONE_START), run_id="second")) == (False, None, False, None)
    for key in ONE_START:
        assert f"{key} was saved with an earlier run" in caplog.text


@pytest.mark.parametrize("flags", [{}, {"run_id": "first"}])
def test_the_files_own_run_is_resumed_but_not_rewound(load, flags):
    assert one_start_keys(load(saved(**ONE_START), **flags)) == (True, None, False, None)


def test_typed_flags_and_a_handwritten_file_still_count(load):
    typed = load(saved(**ONE_START), run_id="second", resume_from="7", lesson=2)
    assert one_start_keys(typed) == (True, "7", False, 2)
    written = load("checkpoint_settings: {resume_from: 500, lesson: 1}", run_id="second")
    assert one_start_keys(written) == (True, "500", False, 1)
