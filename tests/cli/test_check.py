import io
import json
import sys
from argparse import ArgumentParser

import pytest
from ruamel.yaml import YAML

from tiltyard.cli.commands import check
from tiltyard.errors import ConfigError


@pytest.fixture
def run(tmp_path):
    def run(text, *flags):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        parser = ArgumentParser()
        check.add_arguments(parser)
        return check.run(parser.parse_args([str(tmp_path / "c.yaml"), *flags]))

    return run


@pytest.mark.parametrize(("flags", "parse"), [([], YAML().load), (["--json"], json.loads)])
def test_stdout_holds_the_resolved_settings_and_no_warning(run, capsys, caplog, flags, parse):
    assert run("behaviors: {A: {max_steps: 1e3, framework: x}}", "--seed", "4", *flags) == 0
    printed = parse(capsys.readouterr().out)
    assert printed["behaviors"]["A"]["max_steps"] == 1000
    assert printed["behaviors"]["A"]["hyperparameters"]["batch_size"] == 1024
    assert printed["env_settings"]["seed"] == 4
    assert "framework" in caplog.text


def test_output_is_utf8_whatever_the_locale(run, monkeypatch):
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, encoding="cp1252"))
    run("behaviors: {選手: }")
    assert "選手:" in output.getvalue().decode("utf-8")


def test_a_bad_file_prints_nothing(run, capsys):
    with pytest.raises(ConfigError, match="Did you mean 'behaviors'"):
        run("behaviours: {}")
    assert not capsys.readouterr().out
