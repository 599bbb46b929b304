import math

import pytest

from tiltyard.envs.options import parse_options

VALUES = {
    ".5": 0.5,
    "10.": 10.0,
    "+3": 3,
    "\N{MINUS SIGN}.5e1": -5.0,
    "1_000": 1000,
    "1_000.5": 1000.5,
    "0x10": 16,
    "-inf": -math.inf,
    "FALSE": False,
    "None": None,
    "(10,300)": (10, 300),
    "(1_000, true, None)": (1000, True, None),
    "['SF','FG']": ["SF", "FG"],
    "[SF,FG]": ["SF", "FG"],
    "[.5, -inf,]": [0.5, -math.inf],
    "{'a': (1,), b: False}": {"a": (1,), "b": False},
    "'10'": "10",
    '"10"': "10",
    **{text: text for text in ("8x8", "north", "1-1", "maps/a.txt", "", "it's")},
}


@pytest.mark.parametrize("text", VALUES)
def test_values_as_people_spell_them(text, caplog):
    assert repr(parse_options(f"a={text}".split())) == repr({"a": VALUES[text]})
    assert not caplog.messages


@pytest.mark.parametrize(
    "text",
    [
        *("1,000", "007", "1_2", "1/60", "np.pi", "(1,2", "[exit(1)]", "(" * 999 + ")" * 999),
        *("no", "Off", "none", "NULL", ".inf", "5k", "50%", "1.5f"),
    ],
)
def test_text_that_looks_like_a_value_is_warned_of(text, caplog):
    assert parse_options([f"a={text}"]) == {"a": text}
    assert "is passed as text" in caplog.text
