"""Write the settings reference and the JSON Schema from the types: `python docs/generate.py`."""

import ast
import inspect
import json
import math
import textwrap
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from tiltyard.config.files.values import TRUTH, OneOf, read_seconds
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.problems import TITLES
from tiltyard.config.ranges import Possible, Usual
from tiltyard.config.sections.auto import AUTO, CHOOSABLE, AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.experiments import Dimension
from tiltyard.config.sections.hyperparameters import Hyperparameters
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.config.sections.parameters import SAMPLERS, Parameter, Sampler, SamplerEntry
from tiltyard.config.sections.rewards import RewardSignals, RewardSignalSettings
from tiltyard.config.sections.section import Section
from tiltyard.config.sections.settings import EnvSettings, Settings
from tiltyard.config.trainer_types import HYPERPARAMETERS

# To a YAML 1.1 parser, 5e5 is text. To a YAML 1.2 parser, 50_000 and yes are.
NUMBER = r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
NULL = {"enum": [None, "None", "none"]}
SWITCH = {"enum": [True, False, *(form for word in TRUTH for form in (word, word.title()))]}
BOUNDS = {"ge": ("minimum", "≥"), "gt": ("exclusiveMinimum", ">"), "le": ("maximum", "≤")}
# The sections in which one key chooses the type of another.
CHOSEN = {
    BehaviorSettings: ("trainer_type", "hyperparameters", HYPERPARAMETERS),
    SamplerEntry: ("sampler_type", "sampler_parameters", SAMPLERS),
}
# The sections in which `trainer_type: auto` chooses settings, and their keys in a behavior.
CHOOSING = {
    BehaviorSettings: (),
    AutoHyperparameters: ("hyperparameters",),
    NetworkSettings: ("network_settings",),
    RewardSignalSettings: ("reward_signals", "extrinsic"),
}


@dataclass(frozen=True)
class Shape:
    """What may be written for a setting, for a reader and for an editor."""

    words: str
    schema: dict[str, Any]


def either(*shapes):
    return Shape(" or ".join(each.words for each in shapes), {"anyOf": [s.schema for s in shapes]})


def link(model):
    title = TITLES[model]
    anchor = title.replace("'", "").replace(".", "").replace(" ", "-")
    return Shape(f"[{title}](#{anchor})", {"$ref": f"#/definitions/{model.__name__}"})


def number(kind, constraints=()):
    words = "integer" if kind is int else "number"
    schema = {"type": [words, "string"], "pattern": f"^{NUMBER}$"}
    for constraint in constraints:
        if isinstance(constraint, Possible):
            ends = {"ge": constraint.low, "le": constraint.high}
        else:
            ends = {attribute: getattr(constraint, attribute, None) for attribute in BOUNDS}
        for attribute, bound in ends.items():
            if bound is not None and math.isfinite(bound):
                schema[BOUNDS[attribute][0]] = bound
    bounds = [f" {sign} {schema[key]:,}" for key, sign in BOUNDS.values() if key in schema]
    usual = [f" (usually {each})" for each in constraints if isinstance(each, Usual)]
    return Shape(words + " and".join(bounds) + "".join(usual), schema)


def shape(kind, constraints=()):
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        nested = [inner for each in args[1:] for inner in getattr(each, "metadata", [each])]
        return shape(args[0], nested)
    for reader in (getattr(each, "func", None) for each in constraints):
        if isinstance(reader, OneOf):
            pattern = f"^({reader.pattern})$"
            return Shape(reader.choices, {"type": ["string", "integer"], "pattern": pattern})
        if reader is read_seconds:
            pattern = f"^{NUMBER} *[smhd]?$"
            return Shape("duration", {"type": ["number", "string"], "pattern": pattern})
    if kind == Hyperparameters:
        return either(*map(link, HYPERPARAMETERS.values()))
    if kind == Sampler:
        return either(number(float), link(SamplerEntry))
    if kind is Parameter:
        return either(number(float), link(SamplerEntry), link(Parameter))
    if kind is Dimension:
        values = Shape("list of values", {"type": ["array", "number", "string", "boolean"]})
        return either(values, link(Dimension))
    if origin in (Union, UnionType):
        return either(*map(shape, args))
    if origin is Literal:
        words = ", ".join(f"`{choice}`" for choice in args)
        return Shape(words, {"enum": [*args, *(choice.upper() for choice in args)]})
    if origin is tuple:
        item = shape(args[0])
        if args[-1] is ...:
            return Shape(f"list of {item.words}", {"type": "array", "items": item.schema})
        pair = {"type": "array", "items": item.schema, "minItems": 2, "maxItems": 2}
        return Shape(f"{item.words} pairs", pair)
    if origin is dict:
        value = shape(args[1])
        schema = {"type": ["object", "null"], "additionalProperties": value.schema}
        return Shape(f"for each name, {value.words}", schema)
    if kind in (int, float):
        return number(kind, constraints)
    if kind in TITLES:
        return link(kind)
    return {
        bool: Shape("boolean", {"$ref": "#/definitions/Switch"}),
        str: Shape("text", {"type": ["string", "number"]}),
        NoneType: Shape("null", {"$ref": "#/definitions/Null"}),
        Any: Shape("anything", {}),
    }[kind]


def is_choosable(model, key):
    return (*CHOOSING.get(model, [None]), key) in CHOOSABLE


def field_shape(model, key):
    field = model.model_fields[key]
    if (model, key) == (SamplerEntry, "sampler_parameters"):
        return either(*map(link, SAMPLERS.values()))
    declared = shape(field.annotation, field.metadata)
    if is_choosable(model, key):
        declared = either(declared, Shape("`auto`", {"const": AUTO}))
    if model is RewardSignals:
        signal = link(get_args(field.annotation)[0])
        return either(signal, Shape("`false`", {"enum": [False, "off", "None"]}))
    if (model, key) == (EnvSettings, "env_args"):
        return either(shape(str), declared)
    return declared


def descriptions(model):
    """The string below each field. Pydantic can read these, but would do so at every start."""
    found = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(Section)]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for field, text in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def default(model, key):
    """The schema's keyword for a field's default, if it has one that is worth showing."""
    field = model.model_fields[key]
    if model is AutoHyperparameters and is_choosable(model, key):
        return {"default": AUTO}
    if field.is_required() or field.default_factory or isinstance(field.default, Section | dict):
        return {}
    return {"default": field.default}


def section_schema(model):
    described = descriptions(model)
    properties = {}
    for key in model.model_fields:
        schema = field_shape(model, key).schema
        schema = {"allOf": [schema]} if "$ref" in schema else schema  # which hides its siblings
        properties[key] = {"description": described[key], **default(model, key), **schema}
    # A behavior may inherit its demo_path from default_settings.
    required = [key for key, field in model.model_fields.items() if field.is_required()]
    required = [key for key in required if key != "demo_path"]
    schema = {
        "description": model.__doc__,
        "type": "object" if required else ["object", "null"],
        "properties": properties,
        "additionalProperties": False,
    }
    if required:
        schema["required"] = required
    if model in CHOSEN:
        chooser, chosen, models = CHOSEN[model]
        schema["allOf"] = [
            {
                "if": {
                    "properties": {chooser: {"enum": [name, name.upper()]}},
                    "required": [chooser],
                },
                "then": {"properties": {chosen: link(each).schema}},
            }
            for name, each in models.items()
        ]
    return schema


def schema_text():
    definitions = {model.__name__: section_schema(model) for model in TITLES}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated by docs/generate.py.",
        **definitions.pop("Settings"),
        "description": "A config for Tiltyard.",
        "definitions": definitions | {"Switch": SWITCH, "Null": NULL},
    }
    return json.dumps(schema, indent=2) + "\n"


def table(*rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section_text(model):
    described = descriptions(model)
    rows = []
    for key, field in model.model_fields.items():
        usual = "required" if field.is_required() else ""
        if shown := default(model, key):
            value = shown["default"]
            usual = f"`{value if value and isinstance(value, str) else json.dumps(value)}`"
        rows.append([f"`{key}`", field_shape(model, key).words, usual, described[key]])
    summary = "" if model is Settings else f"{model.__doc__}\n\n"
    title = TITLES[model]
    title = title.capitalize() if title.startswith(("a ", "an ", "the ")) else title
    return f"### {title}\n\n{summary}{table(['Key', 'Type', 'Default', 'Meaning'], *rows)}"


def flag_row(flag):
    value = {bool: "", list: " ..."}.get(flag.kind, f" {flag.metavar or flag.name.upper()}")
    return [f"`{spelling(flag.name)}{value}`", f"`{'.'.join(flag.keys)}`", flag.help]


def reference_text():
    introduction = (
        "Every key and flag. [Settings](settings.md) explains how they combine. A duration is "
        "seconds, or a number with a unit, as in `90m`, `1.5h` or `2d`. A number beyond its "
        "bounds is refused, and one outside its usual range earns a warning. Under "
        "[`trainer_type: auto`](auto.md), a setting that may be `auto` is that by default."
    )
    current = [flag_row(flag) for flag in FLAGS.values() if flag.help]
    old = [f"- `{spelling(flag.name)}` {flag.today}" for flag in FLAGS.values() if flag.today]
    parts = [
        "<!-- Generated from the types by docs/generate.py. -->",
        "# Settings reference",
        textwrap.fill(introduction, 100),
        "## Keys",
        *map(section_text, TITLES),
        "## Flags",
        table(["Flag", "Overrides", "Meaning"], *current),
        "### Old flags",
        "\n".join(old),
    ]
    return "\n\n".join(parts) + "\n"


PAGES = {"settings-reference.md": reference_text, "config.schema.json": schema_text}

if __name__ == "__main__":
    for name, text in PAGES.items():
        Path(__file__).with_name(name).write_text(text(), encoding="utf-8", newline="\n")
