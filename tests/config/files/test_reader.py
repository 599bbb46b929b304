import json
import os
import subprocess
import sys
import textwrap

import pytest

from tiltyard.config.files.reader import read_file
from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError

CLEAN = """\
behaviors:
  Café:  # the waiter
    trainer_type: ppo
    max_steps: 50000000
    threaded: false
    hyperparameters:
      learning_rate: 0.0001
"""
BLOCK = {
    "trainer_type": "ppo",
    "max_steps": 50_000_000,
    "threaded": False,
    "hyperparameters": {"learning_rate": 0.0001},
}
DATA = {"behaviors": {"Café": BLOCK}}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "zero-width spaces": CLEAN.replace("\n", "\u200b\n\ufeff").replace(": ", ": \u2060"),
    "end-of-file mark": CLEAN + "\x1a",
    "indented fences": textwrap.indent(f"```yaml\n{CLEAN}```\n", "   "),
    "fences": f"```yaml\n{CLEAN}```\n",
    "document marks": f"---\n{CLEAN}---\n",
    "exponents": CLEAN.replace("50000000", "5e7").replace("0.0001", "1e-4"),
    "signed exponents": CLEAN.replace("50000000", "5.0e+7").replace("0.0001", "1.E-4"),
    "underscores": CLEAN.replace("50000000", "50_000_000"),
    "quotes": CLEAN.replace("50000000", "'50000000'").replace("false", '"false"'),
    "capitals": CLEAN.replace("ppo", "PPO").replace("false", "FALSE"),
    "off": CLEAN.replace("false", "off"),
    "None": CLEAN + "    self_play: None\n    init_path: None\n",
    "empty sections": CLEAN + "    network_settings:\n    reward_signals:\nenv_settings:\n",
    "empty extrinsic": CLEAN + "    reward_signals:\n      extrinsic:\n",
    "json": json.dumps(DATA, separators=(",", ":")),
    "json with tabs": json.dumps(DATA, indent="\t"),
    "json with commas and comments": "// mine\n" + json.dumps(DATA).replace("}", ",}"),
}


def assert_is_clean(settings):
    """Check literal values too, since a loader that is always wrong agrees with itself."""
    ((name, behavior),) = settings.behaviors.items()
    assert (name, behavior.trainer_type, behavior.max_steps) == ("Café", "ppo", 50_000_000)
    assert (behavior.threaded, behavior.hyperparameters.learning_rate) == (False, 0.0001)
    assert settings == load_settings(DATA)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((word, True) for word in ("true", "Yes", "ON")),
        *((word, False) for word in ("false", "No", "OFF")),
        *(("~", None), ("null", None), ("'null'", "null"), ("'on'", "on"), ("5e5", "5e5")),
        *(("-12", -12), ("1_000", 1000), ("0x1F", 31), ("0b101", 5), ("017", 15)),
        *(("1.5e+3", 1500.0), (".25", 0.25), ("2.", 2.0), ("-.inf", float("-inf"))),
    ],
)
def test_values_are_typed_as_in_yaml_1_1(tmp_path, text, value):
    (path := tmp_path / "c.yaml").write_text(f"key: {text}")
    read = read_file(path)[0]["key"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(load, encoding):
    assert_is_clean(load(CLEAN.encode(encoding)))


@pytest.mark.parametrize("line", ["{}: 1", "a: {}", 'a: "{}"', "a: [{}]", "a: '{}'  # b"])
@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *(
            ("cp932", name) for name in ("敵", "重力", "ボール", "ソ", "表")
        ),  # bytes such as { and \
        *(("gbk", "速度"), ("cp949", "중력"), ("cp1251", "Мяч"), ("cp1252", "Größe")),
    ],
)
def test_a_code_page_in_a_key_or_value_is_refused(refusal, encoding, name, line):
    text = f"# {name}\nenvironment_parameters:\n  {line.format(name)}\n"
    assert refusal(text.encode(encoding)) == (
        "c.yaml:3: this line has text that is not UTF-8. Save the file as UTF-8."
    )


def test_utf16_that_is_cut_short_is_refused(refusal):
    assert "Save it as UTF-8" in refusal(CLEAN.encode("utf-16-le")[:-1])


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((f"{q}a,\tb:\u00a0c-\u3000d\t#{q}", "a,\tb:\u00a0c-\u3000d\t#") for q in "'\""),
        ("a,\tb-\u00a0c", "a,\tb-\u00a0c"),
        ('"a\u200bb\ufeff"', "a\u200bb\ufeff"),
        ("\ufffd", "\ufffd"),
        ('--log "C:\\new"', '--log "C:\\new"'),
        ("'log_dir: \"a\\new\"'", 'log_dir: "a\\new"'),
        ("|\n  ```\n  a:\tb\t\n  // c\n", "```\na:\tb\t\n// c\n"),
    ],
)
def test_no_repair_changes_a_value(tmp_path, written, value):
    (path := tmp_path / "c.yaml").write_text(f"key:\t{written}", encoding="utf-8")
    assert read_file(path)[0] == {"key": value}


@pytest.mark.parametrize(
    "comment", ["// note", "//old/value", '//it\'s "b": {2},', "/* one\n two */", "/*x*/ // y"]
)
def test_a_json_comment_may_follow_any_token(tmp_path, comment):
    text = '@{@"a":@1@,@"b":[@true@,-1.5@,"x"@,@null@]@,"c":{}@}@'
    (path := tmp_path / "c.json").write_text(text.replace("@", f" {comment}\n"))
    assert read_file(path)[0] == {"a": 1, "b": [True, -1.5, "x", None], "c": {}}


@pytest.mark.parametrize(
    "value", ["http://a/b", "a // b", "//server/share", "/*.demo", "1/*/b", "C:\\a\\"]
)
@pytest.mark.parametrize("quote", ["", '"'])
def test_slashes_in_a_json_value_are_no_comment(tmp_path, value, quote):
    (path := tmp_path / "c.json").write_text(f'{{"a": {quote}{value}{quote}, "b": "// /*" // c\n}}')
    assert read_file(path)[0] == {"a": value, "b": "// /*"}
    path.write_text(f'{{"a": [1, {quote}{value}{quote}]}}')
    assert read_file(path)[0] == {"a": [1, value]}


def test_an_unfinished_json_comment_is_refused(tmp_path):
    (path := tmp_path / "c.json").write_text('{"a": 1,\n /* "b": 2}')
    with pytest.raises(ConfigError, match=r"c\.json:2: this comment never ends"):
        read_file(path)


def test_tabs_line_up_with_a_lists_dashes(tmp_path):
    (path := tmp_path / "c.yaml").write_text("a:\n\t- b: 1\n\t\tc: 2\n\t-\td: 3\n")
    assert read_file(path)[0] == {"a": [{"b": 1, "c": 2}, {"d": 3}]}


@pytest.mark.parametrize("name", ["Player敵", "20°", "±5 €"])
def test_utf8_is_never_taken_for_anything_else(load, caplog, name):
    assert list(load(f"behaviors: {{{name}: }}").behaviors) == [name]
    assert not caplog.messages


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(load, caplog, name):
    assert_is_clean(load(SPELLINGS[name].encode()))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("encoding", "remark"),
    [
        ("cp932", "ボールについて"),  # read as UTF-8, it has a control character
        ("cp1251", "\u0412… шаги"),  # and this has U+0085, a line break to YAML 1.1
        *(("gbk", "学习率"), ("cp949", "학습률"), ("cp1252", "Größe")),
    ],
)
def test_comments_in_any_code_page(load, caplog, encoding, remark):
    comment = remark.encode(encoding)
    text = CLEAN.replace("ppo", ">-  # the waiter\n      ppo").encode()
    assert_is_clean(load(b"# " + comment + b"\n" + text.replace(b"the waiter", comment)))
    assert not caplog.messages


def test_a_narrow_locale_changes_nothing_and_errors_have_no_traceback(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(CLEAN.replace("ppo", "選手"), encoding="utf-8-sig")
    narrow = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "tiltyard", "check", path]
    result = subprocess.run(
        command, env=narrow | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    (line,) = result.stderr.decode("ascii").splitlines()
    assert result.returncode == 1
    assert "c.yaml:3: trainer_type must be 'ppo', 'sac', " in line
    assert line.endswith(r", not '\u9078\u624b'.")


def test_step_counts_beyond_64_bits(load):
    assert load("default_settings: {max_steps: 2e31}").behavior("A").max_steps == int(2e31)


def test_names_and_arguments_are_text(load):
    loaded = load("behaviors: {007: , No: }\nenv_settings: {env_args: [--n, 3, 0.5, 1e5]}")
    assert list(loaded.behaviors) == ["007", "No"]
    assert loaded.env_settings.env_args == ("--n", "3", "0.5", "1e5")


def test_arguments_on_one_line_are_split(load):
    loaded = load("env_settings:\n  env_args: --log 'C:\\my logs' a\\b")
    assert loaded.env_settings.env_args == ("--log", "C:\\my logs", "a\\b")


@pytest.mark.parametrize("written", ["{0}", "'{0}'", '"{0}"', "{1}"])
@pytest.mark.parametrize("path", ["C:\\Users\\new\\b.exe", "builds\\new\\ball"])
def test_windows_paths(load, written, path):
    text = "env_settings:\n  env_path: " + written.format(path, json.dumps(path))
    assert load(text).env_settings.env_path == path


def test_anchors_and_merge_keys(load):
    loaded = load("""
        behaviors:
          A: &a {max_steps: 1, time_horizon: 1}
          B: &b {max_steps: 2, summary_freq: 2}
          C: {time_horizon: 3, <<: [*a, *b]}
          D: *a
    """)
    c = loaded.behavior("C")
    assert (c.max_steps, c.summary_freq, c.time_horizon) == (1, 2, 3)
    assert loaded.behavior("D") == loaded.behavior("A")


def test_the_last_of_duplicate_keys_wins_with_a_warning(load, caplog):
    assert load("env_settings:\n  seed: 1\n  seed: 2").env_settings.seed == 2
    assert caplog.messages == ["c.yaml:3: 'seed' is also on line 2, which is ignored. Keep one."]


@pytest.mark.parametrize("text", ["", "# later\n", "---\n", "{}"])
def test_an_empty_file_gives_the_defaults_with_a_warning(load, caplog, text):
    assert load(text) == load_settings()
    assert "c.yaml is empty" in caplog.text


REFUSALS = {
    "conflict": ("a: 1\n<<<<<<< HEAD\n", ":2: this is a merge-conflict marker"),
    "tab": ("a:\n  b: 1\n\tc: 2\n", ":3: this line is indented with a tab"),
    "indentation": ("a:\n    b: 1\n  c: 2\n", ":3: invalid YAML"),
    "no colon": ("a: 1\nb 2\nc: 3\n", ":2: invalid YAML"),
    "open quote": ("a: 'b\nc: 3\n", ":1: invalid YAML"),
    "no anchor": ("a: *b\n", "Define it with &name"),
    "two documents": ("a: 1\n---\nb: 2\n", ":3: a second document"),
    "python tag": ("a: !!python/object:a.B {}\n", ":1: the tag"),
    "template": ("a: {{steps}}\n", ":1: a key must be plain text"),
    "control character": ("a: 1\nb: \x01\n", ":2: there is a control character"),
    "null character": ("a: 1\n# \0\nb: 2\n", ":2: there is a null character"),
    "a list": ("- a\n", "Check that it is the right file"),
    "decimal comma": ("engine_settings:\n  time_scale: 0,5\n", ":2: time_scale must be a number"),
    "thousands": ("default_settings:\n  max_steps: 500,000\n", ":2: max_steps must be a number"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(refusal, name):
    text, expected = REFUSALS[name]
    assert expected in refusal(text.encode())


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "ball.yaml").touch()
    with pytest.raises(ConfigError, match=r"no config file at .* Did you mean 'ball.yaml'"):
        load_settings(tmp_path / "ball.yml")
    with pytest.raises(ConfigError, match="is a folder"):
        load_settings(tmp_path)
