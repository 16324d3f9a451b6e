"""What a run stores of its settings. Keys are left out, so a resumed run takes them from the user again."""

from collections.abc import Mapping
from typing import Any

from loopbox.agent.models.endpoint import same_server, storable_url
from loopbox.base.config_file import HoldsKey
from loopbox.base.urls import without_login

from .config import Options, validated
from .job import SETTINGS, Settings, having
from .traits import Trait

KeyNames = dict[str, tuple[str, ...]]
"""For each mapping that is never stored, its keys without their values."""


def storable(settings: Settings) -> Options:
    """As a trace keeps them: without headers, or any part of an address that may be a key."""
    options = settings.model_dump(mode="json", include=SETTINGS.keys() - having(Trait.NEVER_STORED))
    return {
        **options,
        "repo": without_login(settings.repo),
        "base_url": settings.base_url and storable_url(settings.base_url),
    }


def key_names(settings: Settings) -> KeyNames:
    return {name: tuple(getattr(settings, name)) for name in having(Trait.NEVER_STORED)}


def with_keys(stored: Mapping[str, Any], had: KeyNames | None, users: Mapping[str, Any]) -> Options:
    """Stored settings, with what `storable` left out of them taken from the user's own.

    A run gets back only the headers that it `had`, and none that are meant for another server. Release 0.1 did not
    store their names, so for its runs the server alone decides.
    """
    keys: Options = {}
    if address := users.get("base_url"):
        fits = storable_url(address) == stored.get("base_url")
        keys = {"base_url": address} if fits else {}
    else:
        for_any_server = had is not None and not users.get("model")
        fits = for_any_server or same_server(stored.get("model"), stored.get("base_url"), users.get("model"))
    for name in having(Trait.NEVER_STORED) if fits else ():
        wanted = had and {key.lower() for key in had.get(name, ())}
        keys[name] = {key: item for key, item in users.get(name, {}).items() if wanted is None or key.lower() in wanted}
    return {**stored, **keys}


def holds_key(given: Options) -> HoldsKey:
    """Yes if storing them would lose anything. Maybe if they have a mapping, set-up or something for the host."""
    settings = validated(Settings, given)
    if validated(Settings, storable(settings)).model_dump(mode="json") != settings.model_dump(mode="json"):
        return "yes"
    return "maybe" if given.keys() & {*having(Trait.MERGED | Trait.HOST), "setup"} else "no"
