"""What a run's boxes have: the image, toolchains and set-up that its job names, with `auto` worked out."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Literal

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline
from loopbox.base.errors import SetupError
from loopbox.images.auto import choose_setup, with_files
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Repair, Request, Setup, Step
from loopbox.images.recipe import DEFAULT, shipped_names
from loopbox.images.resolve import resolve_image
from loopbox.images.setup import Installed, Installer
from loopbox.images.toolchains import parse_toolchains, version_in, with_toolchains
from loopbox.record.events import Prepared
from loopbox.sandbox.box import Engine
from loopbox.sandbox.policy import Egress, Policy
from loopbox.settings.job import AUTO
from loopbox.workspaces.baseline import Baseline

from .mounts import kept_mounts
from .run import Run
from .services import Wanted, declared, with_services


@dataclass(frozen=True)
class SetupPlan:
    image: str
    steps: Sequence[Step]
    build: str | None
    request: Request
    """Its toolchains are all that the boxes get."""
    why: str | None = None
    """What `auto` read. None if the user wrote the whole set-up."""
    services: Sequence[Wanted] = ()

    @property
    def toolchains(self) -> tuple[str, ...]:
        return tuple(name + versions for name, versions in self.request.toolchains.items())

    @property
    def flags(self) -> str:
        """The flags that would do the same as this plan, one to a line."""
        pairs = [
            *([("image", self.image)] if self.image != DEFAULT else []),
            *(("toolchain", toolchain) for toolchain in self.toolchains),
            *(("setup", step.command) for step in self.steps),
            *([("build", self.build)] if self.build else []),
            *(("service", one.setting.name) for one in self.services if one.setting.shipped),
        ]
        return "".join(f"\n  --{name} {quoted(value)}" for name, value in pairs)

    def as_event(self, image: str) -> Prepared:
        return Prepared(
            image,
            _in_order([step.command for step in self.steps]),
            self.build,
            self.toolchains,
            tuple(one.setting.name for one in self.services),
        )


class Provisioner:
    """Plans a run's set-up, and carries a plan out."""

    def __init__(self, run: Run, engine: Engine, baseline: Baseline, project: Project) -> None:
        self._run, self._engine, self._baseline, self.project = run, engine, baseline, project
        self.bare = cache(self._bare)
        self.installer = Installer(
            engine,
            partial(self._network, for_setup=True),
            run.folder.scratch,
            run.stopper,
            progress=run.busy,
            say=lambda text: run.emit(Remark(text)),
            secrets=run.job.secret,
            host_settings=run.job.host_settings,
            before_saving=run.quota.check,
        )

    def plan(self, repairs: Sequence[Repair] = ()) -> SetupPlan:
        job = self._run.job
        request = Request(
            checks="\n".join(check.command for check in self._run.inputs.checks),
            repairs=repairs,
            toolchains=parse_toolchains(job.toolchain),
            own_image=(job.image or DEFAULT) not in shipped_names(),
            version_of=lambda toolchain: version_in(self.installer, self.bare(job.image or DEFAULT), toolchain),
        )

        auto = choose_setup(self.project, request) if AUTO in job.setup else None
        chosen, steps = auto or Setup((), ""), list[Step]()
        for is_auto, commands in groupby(job.setup, AUTO.__eq__):
            steps += chosen.steps if is_auto else [Step(_in_order(list(commands)) or "")]
        request = replace(request, toolchains={**parse_toolchains(chosen.toolchains), **request.toolchains})
        services, found = declared(self.project, job.service) if auto else (list(map(Wanted, job.service)), "")
        why = (f"{auto.why.removesuffix('.')}. {found}" if found else auto.why) if auto else None
        return SetupPlan(job.image or chosen.image or DEFAULT, steps, job.build or chosen.build, request, why, services)

    def _bare(self, image: str) -> Installed:
        """The image and the job's policy, before any set-up. The first use of an image may have to build it."""
        run, job = self._run, self._run.job
        policy = Policy(
            image=resolve_image(self._engine, image, run.stopper, run.busy, job.platform),
            run_id=run.id,
            workdir=job.workdir,
            memory=job.memory,
            cpus=job.cpus,
            pids=job.pids,
            env={**job.env, **run.secrets},
            network=self._network(),
            user=job.user,
            writable_root=job.writable_root,
            shell_init=job.shell_init,
            runtime=job.runtime,
        )
        copies = kept_mounts(job, run.folder, run.inputs, run.caller.exclude, run.stopper, self.installer.say)
        return Installed(policy, self._baseline, pristine=image in shipped_names(), copies=copies)

    def install(self, plan: SetupPlan, deadline: Deadline) -> Installed:
        installer, state = replace(self.installer, deadline=deadline), self.bare(plan.image)
        try:
            state = with_toolchains(installer, state, plan.request.toolchains)
            for step in plan.steps:
                state = installer.run(state, with_files(step, self.project))
            state = with_services(installer, state, plan.services)
        except SetupError as error:
            if plan.why is None:
                raise
            remedy = "--auto could not set this project up. Edit these flags, and give them in its place:"
            raise SetupError(f"{error}\n\n{remedy}{plan.flags}", output=error.output) from error
        return state

    def _network(self, *, for_setup: bool = False) -> Literal["none", "open"] | Egress:
        """If the user lists no hosts, set-up may reach every public one, and other boxes may reach none."""
        run, job = self._run, self._run.job
        if job.network == "open" or not (job.allow_host or for_setup):
            return job.network
        relay = resolve_image(self._engine, DEFAULT, run.stopper, run.busy)
        return Egress(job.allow_host, not job.allow_host, job.host_settings, run.emit, relay_image=relay)


def quoted(value: str) -> str:
    """Quoted for a shell as a person would: in double quotes if it holds single ones."""
    plain = "'" in value and not any(special in value for special in '"$`\\!')
    return f'"{value}"' if plain else shlex.quote(value)


def _in_order(commands: Sequence[str]) -> str | None:
    """One script that runs each command in a shell of its own, and stops at the first that fails."""
    return commands[0] if len(commands) == 1 else " && ".join(f"({command}\n)" for command in commands) or None
