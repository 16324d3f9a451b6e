"""Run the steps of a set-up, each once and in a box of its own, and keep what they made.

What a step installs becomes an image or a volume, and what it leaves in the workspace a folder in the cache. Variables,
secrets among them, are set only in the command's shell, so no image's settings hold any.

A step is *sealed* while nothing that a project names can run in it: its way is guarded, and the image is a shipped one
on which only trusted steps have run. Only a sealed step can write to the downloads that all projects share, and
only it gets the host's package index without `--host-settings`.
"""

import hashlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.base.secrets import Masker
from loopbox.base.tree import FILE, remove_tree, write_inside
from loopbox.base.urls import passwords
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.sandbox.egress.host import HostSettings, for_pip_and_uv, index_rules, read_host
from loopbox.sandbox.egress.rules import Rule
from loopbox.sandbox.policy import Copy, Decision, Egress, NamedVolume, Policy, Service
from loopbox.workspaces.baseline import Baseline

from . import cache
from .docker import Progress, api_of, inspect
from .ecosystems import gathered, shipped_images
from .ecosystems.setups import DOWNLOADS, ENVIRONMENT, TOOLS, Step, Way
from .setup_log import SetupLog

if TYPE_CHECKING:
    from docker import APIClient

_SHELL = 'echo; exec 2>&1; umask 022; exec "$(command -v bash || echo sh)" -c "$0"'
_EARLIER = "/tmp/loopbox-earlier"
_A_DAY = 86_400
_UNTRUSTED = re.compile(r"certificate.verify.failed|self.signed.cert|UNABLE_TO_(GET_ISSUER|VERIFY)|UnknownIssuer", re.I)
_NEEDS_CONSENT = (
    "To go on, set-up would run code that is not loopbox's, with a network. That code could read from this host's own "
    "package index, or send on what came from it. To allow that, add --host-settings."
)


@dataclass(frozen=True)
class Installed:
    """What the steps so far have made."""

    policy: Policy
    baseline: Baseline
    pristine: bool = False
    """The image is a shipped one, on which only trusted steps have run."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What its toolchains and services set in every box."""
    key: str = ""
    private: bool = False
    """It holds packages from the host's index, which the user has not opened to the project's code."""
    services: tuple[Service, ...] = ()
    copies: tuple[Copy, ...] = ()
    fresh: bool = False
    """Some step was not in the cache."""

    @property
    def for_boxes(self) -> Policy:
        return replace(
            self.policy, env={**self.variables, **self.policy.env}, services=self.services, copies=self.copies
        )

    def with_volume(self, name: str, target: str) -> "Installed":
        others = tuple(volume for volume in self.policy.volumes if volume.target != target)
        path = tuple(dict.fromkeys([f"{target}/bin", *self.policy.path]))
        return replace(self, policy=replace(self.policy, volumes=(*others, NamedVolume(name, target)), path=path))


@dataclass(frozen=True)
class Installer:
    engine: Engine
    network: Callable[[], Literal["none", "open"] | Egress]
    scratch: Path
    deadline: Deadline
    progress: Progress
    say: Progress
    """Unlike `progress`, what is said here is kept in the trace."""
    secrets: Collection[str] = ()
    """The names of those of the policy's variables that are secret."""
    host_settings: bool = False
    before_saving: Callable[[], None] = lambda: None
    """Called while the box still stands. If it raises, nothing is kept."""

    @property
    def api(self) -> "APIClient":
        if api := api_of(self.engine):
            return api
        raise InputError(
            f"The {self.engine.name} engine has no images for --setup to install into. Use --engine docker."
        )

    def image_id(self, image: str) -> str:
        if found := inspect(self.api, image, self.deadline):
            return str(found["Id"])
        raise SetupError(f"The image {image} was removed from the engine during set-up. Run again.")

    def run(self, state: Installed, step: Step) -> Installed:
        if step.trusted and state.pristine:  # It is the same for every project.
            outer, state = state.policy, replace(state, policy=_bare(state.policy, step))
            done = self._run(state, step)
            return replace(done, policy=replace(done.policy, env=outer.env, shell_init=outer.shell_init))
        return self._run(state, step)

    def _run(self, state: Installed, step: Step) -> Installed:
        indexes = read_host(self.host_settings or bool(step.index_prefixes)).public_indexes()
        host_has_index = any(name.startswith(step.index_prefixes) for name in indexes)
        # The step uses the host's index, though neither `--host-settings` nor `--env` has opened that to the project.
        unasked = host_has_index and not index_rules(state.policy.env) and not self.host_settings
        with engine_errors("open the cache of set-ups"):
            key = self._key(state, step, {} if step.trusted else {**indexes, "unasked": str(unasked)})
        with cache.held(key, self.deadline):
            found = cache.find(self.api, key, self.deadline)
            saved = found or self._make(state, step, key, unasked)
        state = replace(
            state,
            policy=replace(state.policy, image=saved.image or state.policy.image),
            baseline=state.baseline.with_setup(saved.folder) if step.files is None else state.baseline,
            pristine=state.pristine and step.trusted,
            key=key,
            private=state.private or (unasked and not step.trusted),
            fresh=state.fresh or not found,
        )
        return state.with_volume(saved.volume, step.creates or ENVIRONMENT) if saved.volume else state

    def _key(self, state: Installed, step: Step, indexes: Mapping[str, str]) -> str:
        """A secret's value counts, since set-up may write it into a file. The host's login to an index does not."""
        policy, baseline = state.policy, state.baseline
        files = {path: hashlib.sha256(data).hexdigest() for path, data in (step.files or {}).items()}
        return cache.key_of(
            [state.key, self.image_id(policy.image), [volume.name for volume in policy.volumes], policy.workdir],
            [step.command, [{**vars(way), "variables": dict(way.variables)} for way in step.ways], files],
            [baseline.id, baseline.tag] if step.files is None else None,
            [policy.shell_init, {**indexes, **policy.env}, dict(step.extra_files)],
        )

    def _make(self, state: Installed, step: Step, key: str, unasked: bool) -> cache.Saved:
        failure = None
        for way in step.ways:
            sealed = way.access == "guarded" and state.pristine and not _bare(state.policy, step).env
            if way.access != "offline" and not sealed and (unasked or state.private):
                raise SetupError(
                    f"{failure or ''}\n\n{_NEEDS_CONSENT}".strip(), output=failure.output if failure else ""
                )
            if failure and way.why:
                self.say(way.why)
            cache.discard_parts(self.api, key)
            try:
                return self._try(state, step, way, key, sealed)
            except BaseException as error:
                cache.discard_parts(self.api, key)
                if not isinstance(error, SetupError):
                    raise
                failure = error
        assert failure
        raise failure

    def _try(self, state: Installed, step: Step, way: Way, key: str, sealed: bool) -> cache.Saved:
        target = step.creates or ENVIRONMENT
        earlier = next((one for one in state.policy.volumes if one.target == target and not step.only_workspace), None)
        volume = cache.new_volume(self.api, key) if step.creates or earlier else None
        saves_image = (step.saves_image or not volume) and not step.only_workspace
        volumes = [replace(one, target=_EARLIER) if one is earlier else one for one in state.policy.volumes]
        volumes += [NamedVolume(volume, target, writable=True)] if volume else []
        volumes += [NamedVolume(cache.downloads(self.api), DOWNLOADS, writable=True)] if sealed else []

        users = _bare(state.policy, step) if sealed else state.policy
        host = HostSettings() if way.access == "offline" else read_host(self.host_settings or sealed)
        logins = passwords(" ".join([*host.indexes.values(), *host.proxies.values(), *users.env.values()]))
        mask = Masker([*logins, *(users.env.get(name, "") for name in self.secrets)])
        log = SetupLog("…" if step.trusted else step.command, users.shell_init, mask, self.progress, step.doing)
        network = "none" if way.access == "offline" else self.network()
        path = tuple(filter(_is_trusted, users.path)) if sealed else users.path
        policy = replace(users, volumes=tuple(volumes), network=network, path=path)
        policy = _for_installing(policy, {**state.variables, **way.variables}, host, log, sealed)

        tree, making = Path(tempfile.mkdtemp(dir=self.scratch)), cache.begin(key)
        try:
            files = self._lay_out(tree, state.baseline, step) | (host.files() if network == "open" else {})
            with self.engine.open(tree, policy, self.deadline) as box:
                copy = f"cp -a {_EARLIER}/. {target} || exit" if earlier else ""
                self._install(box, _script(copy, way, step.command), files, log)
                self.before_saving()
                if saves_image:
                    self.progress("Saving what set-up installed")
                    _commit(box, f"{cache.REPOSITORY}:{key}", self.deadline)
            if step.files is None:
                state.baseline.collect(tree, making, self.deadline)
        finally:
            remove_tree(tree)
        image_id = self.image_id(f"{cache.REPOSITORY}:{key}") if saves_image else None
        with engine_errors("store what set-up made"):
            return cache.keep(key, making, image_id, volume)

    def _lay_out(self, tree: Path, baseline: Baseline, step: Step) -> dict[str, bytes]:
        """Returns the files that go beside the workspace."""
        if step.files is None:
            baseline.checkout(tree, deadline=self.deadline)
        for path, data in (step.files or {}).items():
            write_inside(tree, path, data, FILE)
        return {path: text.encode(errors="replace") for path, text in step.extra_files.items()}

    def _install(self, box: Box, script: str, files: Mapping[str, bytes], log: SetupLog) -> None:
        for path, data in files.items():
            box.run(f"cat >{path}", timeout=_A_DAY, deadline=self.deadline, stdin=data, bare=True)
        with log.showing():
            result = box.execute(["sh", "-c", _SHELL, script], timeout=_A_DAY, deadline=self.deadline, sink=log.take)
        if result.exit_code or result.replaced:
            output = log.tail() or result.stderr.text(1000)
            how = f"ended with exit code {result.exit_code}"
            if result.out_of_memory:
                how = "ran out of memory; raise --memory"
            message = "\n".join([f"{log.doing} {how}.", *_remedies(log.kept() or output, log.refused), output])
            raise SetupError(message.strip(), output=log.kept() or output)


def _bare(policy: Policy, step: Step) -> Policy:
    """Without the user's `shell_init`, and without their variables but those that set the step's index."""
    kept = {name: value for name, value in policy.env.items() if name.startswith(step.index_prefixes)}
    return replace(policy, env=kept, shell_init=None)


def _is_trusted(folder: str) -> bool:
    """Whether a folder may be on a sealed step's PATH. That of just any package from conda-forge may not."""
    known = (f"{TOOLS}/{toolchain.name}" for toolchain in gathered(lambda ecosystem: ecosystem.toolchains))
    return folder.removesuffix("/bin") in (ENVIRONMENT, *known)


def _script(first: str, way: Way, command: str) -> str:
    around = first or way.before or way.after
    return f"{first}\n{way.before}\n({command}\n) || exit\n{way.after}\nexit 0" if around else command


def _for_installing(policy: Policy, more: Mapping[str, str], host: HostSettings, log: SetupLog, sealed: bool) -> Policy:
    """Only this box gets the indexes' credentials, and may reach an index that no rule names."""
    own = {"DEBIAN_FRONTEND": "noninteractive", **dict(gathered(lambda ecosystem: ecosystem.setup_variables.items()))}
    variables, network = {**own, **more, **host.variables(), **host.indexes}, policy.network
    if network == "open":
        variables |= {f"{scheme}_proxy": url for scheme, url in host.proxies.items()}
    variables |= for_pip_and_uv(policy.env)
    if isinstance(network, Egress):
        onward = network.record

        def record(decision: Decision) -> None:
            onward(decision)
            if not decision.allowed and len(log.refused) < 5:
                log.refused[str(Rule(decision.host, decision.port))] = decision.why

        allow = (*network.allow, *map(str, index_rules(variables)))
        network = replace(network, allow=allow, record=record, host_settings=network.host_settings or sealed)
    return replace(policy, installer=True, read_only_workspace=False, env=variables, network=network)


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
    for name, image in shipped_images().items():
        if image.lacked_in(output):
            yield f"It needs {image.summary}: add --image {name}."
