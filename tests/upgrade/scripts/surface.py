"""Prints, as JSON, the public names of whichever geventpush is on the path.

It runs on every release and on today's code, so it may import only what they all have.
"""

import inspect
import json
import sys
from collections import defaultdict
from importlib.metadata import entry_points

import click
import msgspec.inspect

import geventpush
from geventpush import cli, plugin
from geventpush.model.campaign import Campaign
from geventpush.model.urgent import UrgentPush

try:
    from geventpush.model.edits import Changes
except ImportError:  # Earlier releases have it beside `Campaign`.
    from geventpush.model.campaign import Changes

try:
    from geventpush.settings.sections import SettingsFile
except ImportError:  # In 0.2.0, `settings` is one module.
    from geventpush.settings import _Outline as SettingsFile

offered = defaultdict(list)
"""By kind, what a program may use."""
required = defaultdict(list)
"""By command, table, function or class, what a program must give it."""


def add_command(command, path):
    offered["commands"].append(path)
    required[path] = [each.name for each in command.params if each.required]
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    offered["flags"] += [f"{path} argument {at}" for at in range(len(arguments))]
    for option in (each for each in command.params if each not in arguments):
        values = getattr(option.type, "choices", [""] if option.is_flag else ["VALUE"])
        names = option.opts + option.secondary_opts
        offered["flags"] += [f"{path} {name} {value}" for name in names for value in values]
    for name, inner in getattr(command, "commands", {}).items():
        add_command(inner, f"{path} {name}")


def add_keys(kind, shape, path):
    match shape:
        case msgspec.inspect.StructType(fields=fields):
            required[path] = [field.encode_name for field in fields if field.required]
            for field in fields:
                offered[kind].append(key := f"{path}.{field.encode_name}")
                add_keys(kind, field.type, key)
        case msgspec.inspect.UnionType(types=choices):
            for choice in choices:
                add_keys(kind, choice, path)
        case msgspec.inspect.DictType(value_type=inner) | msgspec.inspect.ListType(item_type=inner):
            add_keys(kind, inner, f"{path}.*")
        case msgspec.inspect.EnumType(cls=words):
            offered[kind] += [f"{path} = {word.value}" for word in words]


def add_parameters(function, path):
    required[path] = []
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            offered["python"].append(f"{path}({each.name}=)")
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.POSITIONAL_ONLY):
            offered["python"].append(f"{path}({each.name} at {at})")
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            required[path].append(each.name)


def add_class(kind, path):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("geventpush")]
    bases = [base for base in kind.__mro__ if base not in ours or base.__name__ in PUBLIC]
    offered["python"] += [f"{path} is a {base.__name__}" for base in bases]
    required[f"a subclass of {path}"] = list(getattr(kind, "__abstractmethods__", ()))
    if issubclass(kind, msgspec.Struct):
        add_parameters(kind, path)
    for name in {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}:
        if not name.startswith("_") or name in ("__init__", "__enter__", "__exit__"):
            offered["python"].append(f"{path}.{name}")
            if inspect.isfunction(member := getattr(kind, name, None)):
                add_parameters(member, f"{path}.{name}")


PUBLIC = {*geventpush.__all__, *plugin.__all__}

add_command(cli.main, "geventpush")
add_keys("settings", msgspec.inspect.type_info(SettingsFile), "settings")
providers = entry_points(group="geventpush.providers")
for entry in providers:
    options = msgspec.inspect.type_info(entry.load().options_type)
    add_keys("settings", options, f"settings.apps.*.{entry.name}")
for name, document in {"campaign": Campaign, "edit": Changes, "push": UrgentPush}.items():
    add_keys("campaign", msgspec.inspect.type_info(document), name)
offered["status"] = list(geventpush.Status.__annotations__)
for module in (geventpush, plugin):
    for name in module.__all__:
        offered["python"].append(path := f"{module.__name__}.{name}")
        if inspect.isclass(value := getattr(module, name)):
            add_class(value, path)

origins = {
    "version": geventpush.__version__,
    "modules": [
        each.__file__ for name, each in sys.modules.items() if name.startswith("geventpush")
    ],
    "entry_points": [str(entry.dist.locate_file("")) for entry in providers],
}
print(json.dumps({"offered": offered, "required": required, **origins}))
