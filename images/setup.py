"""Run `--setup` once, in a box of its own, and keep what it made.

What it installs becomes an image, and what it leaves in the workspace a folder in the cache. Variables, secrets among
them, are set only in the command's shell, so the image's settings hold none.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.base.secrets import Masker
from loopbox.base.tree import remove_tree
from loopbox.base.urls import passwords
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.sandbox.egress.host import HostSettings, index_rules, read_host
from loopbox.sandbox.egress.rules import Rule
from loopbox.sandbox.policy import Decision, Egress, Policy
from loopbox.workspaces.baseline import Baseline

from .cache import REPOSITORY, folder_of, key_of, making_folder
from .docker import Progress, api_of, discard, inspect
from .ecosystems import gathered, toolchains
from .setup_log import SetupLog

if TYPE_CHECKING:
    from docker import APIClient

_SHELL = 'echo; exec 2>&1; umask 022; exec "$(command -v bash || echo sh)" -c "$0"'
_A_DAY = 86_400
_UNTRUSTED = re.compile(r"certificate.verify.failed|self.signed.cert|UNABLE_TO_(GET_ISSUER|VERIFY)", re.IGNORECASE)


@dataclass(frozen=True)
class FinishedSetup:
    image: str
    made: Path
    """For `Baseline.with_setup`."""
    cached: bool


def set_up(
    engine: Engine,
    policy: Policy,
    tree: Path,
    baseline: Baseline,
    command: str,
    *,
    deadline: Deadline,
    progress: Progress,
    secrets: Collection[str] = (),
    host_settings: bool = False,
    before_saving: Callable[[], None] = lambda: None,
) -> FinishedSetup:
    """`tree` is a fresh checkout of `baseline`. `secrets` names those of the policy's variables that are secret.

    An Egress says for itself whether the host's settings are passed on; `host_settings` is for an open network.
    `before_saving` is called while the box still stands. If it raises, nothing is kept.
    """
    api = api_of(engine)
    if api is None:
        raise InputError(f"The {engine.name} engine has no images for --setup to install into. Use --engine docker.")
    host = read_host(policy.network.host_settings if isinstance(policy.network, Egress) else host_settings)
    image = _image_id(api, policy.image, deadline)
    with engine_errors("open the cache of set-ups"):
        key = _key(image, command, baseline, policy, host)
        making = making_folder(key)
    tag = f"{REPOSITORY}:{key}"
    with folders.locked(folders.cache() / "locks" / f"setup-{key}", deadline):
        earlier = inspect(api, tag, deadline)
        if earlier and _mark_used(made := folder_of(earlier["Id"])):
            return FinishedSetup(tag, made, cached=True)
        discard(api, tag)
        logins = passwords(" ".join([*host.indexes.values(), *host.proxies.values(), *policy.env.values()]))
        mask = Masker([*logins, *(policy.env.get(name, "") for name in secrets)])
        log = SetupLog(command, policy.shell_init, mask, progress)
        try:
            with engine.open(tree, _installer(policy, host, log), deadline) as box:
                _install(box, command, host.files() if policy.network == "open" else {}, log, deadline)
                before_saving()
                progress("Saving what set-up installed")
                _commit(box, tag, deadline)
            remove_tree(making)
            baseline.collect(tree, making, deadline)
            made = folder_of(_image_id(api, tag, deadline))
            with engine_errors("store what set-up made"):
                making.rename(made)
        except BaseException:
            discard(api, tag)
            remove_tree(making)
            raise
    return FinishedSetup(tag, made, cached=False)


def _mark_used(made: Path) -> bool:
    try:
        os.utime(made)
    except OSError:
        return False
    return any(made.iterdir())


def _image_id(api: "APIClient", image: str, deadline: Deadline) -> str:
    if found := inspect(api, image, deadline):
        return str(found["Id"])
    raise SetupError(f"The image {image} was removed from the engine during set-up. Run again.")


def _key(image: str, command: str, baseline: Baseline, policy: Policy, host: HostSettings) -> str:
    """A secret's value counts, since set-up may write it into a file. The host's login to an index does not."""
    inputs = [image, command, baseline.id, policy.workdir, policy.shell_init, {**host.public_indexes(), **policy.env}]
    return key_of(json.dumps(inputs, sort_keys=True))


def _installer(policy: Policy, host: HostSettings, log: SetupLog) -> Policy:
    """Only this box gets the indexes' credentials, and may reach an index that no rule names."""
    own = {"DEBIAN_FRONTEND": "noninteractive", **dict(gathered(lambda ecosystem: ecosystem.setup_variables.items()))}
    variables, network = {**own, **host.variables(), **host.indexes}, policy.network
    if network == "open":
        variables |= {f"{scheme}_proxy": url for scheme, url in host.proxies.items()}
    variables |= policy.env
    if isinstance(network, Egress):
        onward = network.record

        def record(decision: Decision) -> None:
            onward(decision)
            if not decision.allowed and len(log.refused) < 5:
                log.refused[str(Rule(decision.host, decision.port))] = decision.why

        network = replace(network, allow=(*network.allow, *map(str, index_rules(variables))), record=record)
    return replace(policy, installer=True, read_only_workspace=False, env=variables, network=network)


def _install(box: Box, command: str, files: dict[str, bytes], log: SetupLog, deadline: Deadline) -> None:
    for path, data in files.items():
        box.run(f"cat >{path}", timeout=_A_DAY, deadline=deadline, stdin=data, bare=True)
    with log.showing():
        result = box.execute(["sh", "-c", _SHELL, command], timeout=_A_DAY, deadline=deadline, sink=log.take)
    if result.exit_code or result.replaced:
        output = log.tail() or result.stderr.text(1000)
        how = (
            "ran out of memory; raise --memory" if result.out_of_memory else f"ended with exit code {result.exit_code}"
        )
        raise SetupError("\n".join([f"Set-up {how}.", *_remedies(output, log.refused), output]).strip())


def _commit(box: Box, tag: str, deadline: Deadline) -> None:
    from loopbox.sandbox.docker.box import DockerBox

    assert isinstance(box, DockerBox)
    box.commit(tag, deadline)


def _remedies(output: str, refused: dict[str, str]) -> Iterable[str]:
    if refused:
        yield "The proxy refused " + ", ".join(f"{place} ({why})" for place, why in refused.items()) + "."
        flags = " ".join(f"--allow-host {place}" for place in refused)
        yield f"If set-up needs that, add {flags} (with a list, only listed hosts are reached, by the agent too)."
    if refused or _UNTRUSTED.search(output):
        yield "If this host has a package index, proxy or certificate authority of its own, add --host-settings."
    for image, toolchain in toolchains().items():
        if toolchain.lacked_in(output):
            yield f"It needs {toolchain.summary}: add --image {image}."
