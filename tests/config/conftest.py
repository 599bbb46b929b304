import textwrap
from pathlib import Path

import pytest

from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load text or bytes as the file c.yaml."""
    monkeypatch.chdir(tmp_path)

    def load(content, **flags):
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        Path("c.yaml").write_bytes(content)
        return load_settings("c.yaml", **flags)

    return load


@pytest.fixture
def refusal(load):
    """The message with which text or bytes are refused."""

    def refusal(content, **flags):
        with pytest.raises(ConfigError) as error:
            load(content, **flags)
        return str(error.value)

    return refusal
