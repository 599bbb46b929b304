"""A program or config that follows a release's manual keeps working."""

from pathlib import Path

import pytest

from tests.released.surface import read, surface, text


@pytest.mark.parametrize("release", ["0.1.0"])
def test_every_name_argument_flag_key_and_default_in_the_manual_is_still_there(release):
    released = read(Path(__file__).with_name(f"{release}.txt"))
    assert len(released) > 500
    assert text(released - surface()) == ""
