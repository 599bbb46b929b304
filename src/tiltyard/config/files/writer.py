"""Writing plain data as YAML."""

import io
from typing import Any

from ruamel.yaml import YAML


def yaml_text(data: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # so that text such as "no" is quoted for ML-Agents' reader
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")
