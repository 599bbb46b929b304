"""The flags of earlier ML-Agents releases, in today's terms."""

import logging
from typing import Any

from tiltyard.config.files.values import brief
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

_OLD_BASE_PORT = 5005
_SHORT_FOR: dict[str, dict[str, Any]] = {
    "load": {"resume": True},
    "cpu": {"torch_device": "cpu"},
    "slow": {"time_scale": 1, "width": 1280, "height": 720, "target_frame_rate": 60},
}


def modernize_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Say what each old flag is today, and replace those that stand for others, which win."""
    modern = dict(flags)
    for name, value in flags.items():
        flag = FLAGS[name]
        if not flag.today:
            continue
        if value is not False:
            logger.warning("%s %s", spelling(name), flag.today)
        if name in _SHORT_FOR and value:
            modern = _SHORT_FOR[name] | modern
    if "worker_id" in flags:
        base = _count("base_port", flags.get("base_port", _OLD_BASE_PORT))
        modern["base_port"] = base + _count("worker_id", flags["worker_id"])
    return {name: value for name, value in modern.items() if FLAGS[name].keys}


def _count(name: str, value: object) -> int:
    text = str(value).strip()
    if not text.isdecimal() or len(text) > 5:
        raise ConfigError(f"{spelling(name)} must be from 0 to 65535, not {brief(value)}.")
    return int(text)
