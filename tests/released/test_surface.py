"""A program or config that was written for a release keeps working."""

from pathlib import Path

import pytest

from tests.released.surface import surface


@pytest.mark.parametrize("release", ["0.1.0"])
def test_every_released_name_argument_flag_key_and_default_is_still_there(release):
    released = Path(__file__).with_name(f"{release}.txt").read_text("utf-8").splitlines()
    assert len(released) > 500
    assert sorted({*released} - {*surface()}) == []
