"""The templates of every page, in which users' text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tiltyard.config.redaction import redacted
from tiltyard.reports.effects import effect_charts
from tiltyard.reports.shipping import margin, source
from tiltyard.wording import compact, counted, duration, ending, number, setting, visible


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    wording = (compact, counted, duration, ending, number, setting)
    filters = (*wording, effect_charts, margin, redacted, source)
    templates.filters |= {each.__name__: each for each in filters}
    return templates


def _shown(value: Any) -> Any:
    """Make control characters visible in each template value, before its markup is escaped."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return visible(value) if is_text else value
