"""What programs rely on. Add to `surface.json`, but take nothing from it."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import typer.main
from pydantic import BaseModel

import loopbox
from loopbox.agent.stops import Reason
from loopbox.api.sandbox import CommandResult
from loopbox.batch.driver import BatchResult
from loopbox.cli.main import build
from loopbox.settings.job import SETTINGS

FIXTURES = Path(__file__).parent / "fixtures"


def parameters(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def fields(model):
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{inner}" for inner in fields(kind))


def commands(command, name="loopbox"):
    yield name, " ".join(flag for parameter in command.params for flag in parameter.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def surface():
    callables = [getattr(loopbox, name) for name in ("run", "verify", "run_batch", "run_loop", "tool", "Sandbox")]
    return {
        "exports": " ".join(loopbox.__all__),
        "signatures": {f.__qualname__: parameters(f) for f in (*callables, loopbox.Sandbox.run, loopbox.Sandbox.patch)},
        "results": {c.__name__: " ".join(f.name for f in dataclasses.fields(c)) for c in (CommandResult, BatchResult)},
        "settings": " ".join(SETTINGS),
        "commands": dict(commands(typer.main.get_command(build()))),
        "receipt": " ".join(fields(loopbox.Receipt)),
        "reasons": " ".join(typing.get_args(Reason)),
    }


def test_the_public_surface():
    assert surface() == json.loads((FIXTURES / "surface.json").read_text())
