"""What was asked. Each setting is declared here once, and its flag, variable, config key and help come from this."""

import re
from collections.abc import Callable, Collection
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from loopbox.base.config_file import ConfigFile
from loopbox.sandbox.policy import Policy

from .agents import OWN, AgentCommand, AgentSetting, agent_named
from .quantities import Seconds, Size
from .services import ServiceSetting, ServiceSettings
from .traits import Setting
from .traits import Trait as T
from .values import (
    FEW,
    Accepted,
    BoxText,
    BoxTexts,
    Count,
    Environment,
    ExitCodes,
    Hooks,
    HostCommand,
    Mounts,
    Prices,
    Prose,
    RequestFields,
    Text,
    Texts,
    Value,
    Variables,
    is_image_name,
    only_tunes_replies,
    split_mount,
)

AUTO = "auto"
"""As a check or a set-up, it stands for what the project's own files call for."""
_ASKING = T.CONTAINED | T.RESUMABLE | T.ENDPOINT
_ADDRESS = T.HOST | T.CIRCUMSTANCE | T.RESUMABLE | T.ENDPOINT | T.ONE_SERVER
_RESOURCE = T.CONTAINED | T.RESUMABLE | T.AFFECTS_CHECKS | T.BOX
_GUARDS = ("gate", "max_tool_calls")
"""They hold the model back, so a run must not go on without them."""


def _limit(help: str, metavar: str, traits: T = T.NONE, tighter: Callable[[Any, Any], Any] = min) -> Setting:
    return Setting(help, metavar, "Limits", T.CONTAINED | T.RESUMABLE | traits, tighter)


def _stricter_gate(*modes: str) -> str:
    return max(modes, key=("off", "ask", "all").index)


def _both(users: tuple[str, ...], files: tuple[str, ...]) -> tuple[str, ...]:
    # The user's come last, so that no `!pattern` of the file's takes one of them back.
    return (*(glob for glob in files if glob not in users), *users)


def _unless_emptied(users: tuple[str, ...], files: tuple[str, ...]) -> tuple[str, ...]:
    """A file may not empty the user's list: with no list, set-up may reach every public host."""
    return files or users


class Settings(Value):
    """Each value on its own. Whether they agree with one another shows only in a whole `Job`."""

    task: Annotated[Prose, Setting("What to do, in words.", "TEXT", "Job", T.CONTAINED)] = ""
    auto: Annotated[
        bool,
        Setting(
            "Find how the project is set up and tested: --setup auto --check auto.",
            "",
            "Job",
            T.PROJECT | T.CHECKS,
            harmless=bool,
        ),
    ] = False
    repo: Annotated[
        Text, Setting("A folder or a git URL. It is only read.", "PATH|URL", "Job", T.CONTAINED | T.PATH | T.PROJECT)
    ] = "."
    ref: Annotated[
        Text | None, Setting("Start from this branch, tag or commit.", "REF", "Job", T.CONTAINED | T.PROJECT)
    ] = None
    include: Annotated[Texts, Setting("Also copy ignored or withheld files that match.", "GLOB", "Job", T.PROJECT)] = ()
    repo_in_image: Annotated[
        Text | None, Setting("Work on the project at this path in --image.", "PATH", "Job", T.CONTAINED | T.PROJECT)
    ] = None
    instructions: Annotated[
        Path | None, Setting("A file of your rules, added to the prompt.", "FILE", "Job", T.PATH)
    ] = None
    read_only: Annotated[
        bool, Setting("Let the agent look and plan, but change nothing.", "", "Job", T.CONTAINED, tighter=max)
    ] = False
    gate: Annotated[
        Literal["ask", "all", "off"],
        Setting(
            "Hold destructive commands, all calls, or none for a yes.",
            "ask|all|off",
            "Job",
            T.CONTAINED | T.RESUMABLE | T.OWN_LOOP,
            tighter=_stricter_gate,
        ),
    ] = "ask"
    on_green: Annotated[
        HostCommand | None,
        Setting("Run on the host once, after `passed`.", "CMD", "Job", T.HOST | T.CIRCUMSTANCE | T.RESUMABLE | T.PATCH),
    ] = None
    hooks: Annotated[
        Hooks | None,
        Setting(
            "Host programs that may block.", "", "Job", T.HOST | T.CIRCUMSTANCE | T.RESUMABLE | T.NO_FLAG | T.MERGED
        ),
    ] = None
    mcp_config: Annotated[
        Path | None,
        Setting(
            "MCP servers whose tools the model may call. They run on the host.",
            "FILE",
            "Job",
            T.HOST | T.PATH | T.CIRCUMSTANCE | T.RESUMABLE | T.OWN_LOOP,
        ),
    ] = None

    check: Annotated[
        BoxTexts, Setting("A command that must pass on the patch.", "CMD|auto", "Checks", T.CONTAINED | T.CHECKS)
    ] = ()
    checks_file: Annotated[
        Path | None, Setting("Checks in YAML, TOML or JSON.", "FILE", "Checks", T.PATH | T.CHECKS)
    ] = None
    check_timeout: Annotated[
        Seconds, Setting("Time for each check.", "S", "Checks", T.CONTAINED | T.CHECKS, tighter=min)
    ] = 600
    protect: Annotated[
        Texts, Setting("Fail a patch that touches these paths.", "GLOB", "Checks", T.CONTAINED | T.PATCH, tighter=_both)
    ] = ()
    unprotect: Annotated[
        Texts,
        Setting(
            "Let the patch change these tests or their settings.",
            "GLOB",
            "Checks",
            T.RESUMABLE | T.AFFECTS_VERDICT | T.PATCH,
        ),
    ] = ()
    accept: Annotated[
        Accepted,
        Setting(
            "Allow old-failures (tests that failed before), test-changes (new expectations) or new-dependencies.",
            "KIND[,KIND]",
            "Checks",
            T.RESUMABLE | T.AFFECTS_CHECKS | T.PATCH,
        ),
    ] = ()
    require_proof: Annotated[
        bool,
        Setting(
            "Fail a patch if no test or check shows that it does anything.",
            "",
            "Checks",
            T.CONTAINED | T.RESUMABLE | T.AFFECTS_VERDICT | T.PATCH | T.NEEDS_CHECKS,
            tighter=max,
        ),
    ] = False
    audit: Annotated[
        bool,
        Setting(
            "Undo each hunk of a passing patch in turn, and name those that no check misses.",
            "",
            "Checks",
            T.CONTAINED | T.RESUMABLE | T.PATCH | T.NEEDS_CHECKS,
        ),
    ] = False
    skip_if_passing: Annotated[
        bool,
        Setting("Stop at once if the checks already pass.", "", "Checks", T.CONTAINED | T.UNATTENDED | T.NEEDS_CHECKS),
    ] = False
    check_after_edit: Annotated[
        bool,
        Setting("Check after each change; stop once green.", "", "Checks", T.CONTAINED | T.OWN_LOOP | T.NEEDS_CHECKS),
    ] = False

    model: Annotated[
        Text | None,
        Setting("anthropic/NAME, openai/NAME, ollama/NAME, or a name at --base-url.", "NAME", "Model", _ASKING),
    ] = None
    base_url: Annotated[Text | None, Setting("Your server. Its key: LOOPBOX_API_KEY.", "URL", "Model", _ADDRESS)] = None
    plan: Annotated[
        Path | tuple[Any, ...] | None,
        Setting(
            "A JSON list of calls, in the model's place.",
            "FILE",
            "Model",
            T.PATH | T.RESUMABLE,
            harmless=lambda plan: not isinstance(plan, Path),
        ),
    ] = None
    generate: Annotated[
        BoxText | None,
        Setting(
            "A command in the box, in the model's place.", "CMD", "Model", T.CONTAINED | T.RESUMABLE | T.UNATTENDED
        ),
    ] = None
    generate_ok: Annotated[
        ExitCodes,
        Setting(
            "The exit codes of --generate that mean success.",
            "N[,N]",
            "Model",
            T.CONTAINED | T.RESUMABLE | T.UNATTENDED,
        ),
    ] = (0,)
    agent: Annotated[
        AgentCommand | None,
        Setting(
            "claude, codex, aider, mini or a command. It works in the box, without the key.",
            "NAME|CMD",
            "Model",
            T.CONTAINED | T.RESUMABLE,
        ),
    ] = None
    agents: Annotated[
        dict[str, AgentSetting],
        FEW,
        Setting("Agents of your own, by name.", "", "Model", T.RESUMABLE | T.NO_FLAG | T.MERGED),
    ] = {}
    gateway_allow: Annotated[
        Texts,
        FEW,
        Setting(
            "Let an --agent send the provider this field or kind of tool.", "NAME", "Model", T.NETWORK | T.RESUMABLE
        ),
    ] = ()
    tool_format: Annotated[
        Literal["auto", "native", "text"],
        Setting("How the model writes calls.", "auto|native|text", "Model", _ASKING | T.ONE_SERVER | T.OWN_LOOP),
    ] = "auto"
    effort: Annotated[Text | None, Setting("Reasoning effort, such as low or high.", "LEVEL", "Model", _ASKING)] = None
    max_output_tokens: Annotated[
        Count | None, Setting("Cap on one reply.", "TOKENS", "Model", _ASKING | T.ONE_SERVER, tighter=min)
    ] = None
    context_budget: Annotated[
        Count, Setting("Compact history near this size.", "TOKENS", "Model", _ASKING | T.OWN_LOOP)
    ] = 60_000
    context_window: Annotated[
        Count | None, Setting("The window, if the server hides it.", "TOKENS", "Model", _ASKING | T.ONE_SERVER)
    ] = None
    prices: Annotated[
        Prices | None,
        Setting("Your own prices.", "", "Model", _ASKING | T.ONE_SERVER | T.PRICE | T.CIRCUMSTANCE | T.NO_FLAG),
    ] = None
    extra_body: Annotated[
        RequestFields,
        Setting(
            "Extra request fields.",
            "",
            "Model",
            T.RESUMABLE | T.ENDPOINT | T.ONE_SERVER | T.NO_FLAG | T.MERGED,
            harmless=only_tunes_replies,
        ),
    ] = {}
    extra_headers: Annotated[
        dict[str, Text], Setting("Extra headers.", "", "Model", _ADDRESS | T.NO_FLAG | T.MERGED | T.NEVER_STORED)
    ] = {}

    image: Annotated[
        Text | None,
        Setting(
            "python (the default), node, build, any image, or a Dockerfile.",
            "REF",
            "Box",
            T.BOX,
            harmless=is_image_name,
            steers_setup=lambda image: "/" in image,  # Not a shipped or an official one.
        ),
    ] = None
    platform: Annotated[
        Text | None, Setting("The platform of --image, such as linux/amd64.", "OS/ARCH", "Box", T.CONTAINED | T.BOX)
    ] = None
    toolchain: Annotated[
        BoxTexts,
        FEW,
        Setting("A language or program, from conda-forge if the image lacks it.", "NAME[=VERSION]", "Box", T.PROJECT),
    ] = ()
    setup: Annotated[
        BoxTexts,
        Setting(
            "Install dependencies once, with network. Several run in order.",
            "CMD|auto",
            "Box",
            T.PROJECT,
            harmless=lambda commands: commands == (AUTO,),
        ),
    ] = ()
    build: Annotated[
        BoxText | None, Setting("Run on the patched tree before every check.", "CMD", "Box", T.CONTAINED | T.PROJECT)
    ] = None
    service: Annotated[
        ServiceSettings,
        Setting(
            "A fresh server beside each box: postgres, redis or mysql.",
            "NAME[:VERSION]",
            "Box",
            T.BOX,
            harmless=lambda services: all(not one.image and one == ServiceSetting(name=one.name) for one in services),
        ),
    ] = ()
    mount: Annotated[
        Mounts,
        Setting("Give boxes a read-only copy of a file or folder, outside the patch.", "PATH:TARGET", "Box", T.BOX),
    ] = ()
    allow_host: Annotated[
        Texts,
        Setting(
            "A name or *.suffix that boxes may reach.",
            "HOST[:PORT]",
            "Box",
            T.BOX | T.NETWORK | T.RESUMABLE | T.AFFECTS_CHECKS,
            tighter=_unless_emptied,
        ),
    ] = ()
    network: Annotated[
        Literal["none", "open"], Setting("`open` lifts all network rules.", "none|open", "Box", T.BOX | T.NETWORK)
    ] = "none"
    host_settings: Annotated[
        bool,
        Setting("Pass on the host's CA bundle, proxy and package index.", "", "Box", T.HOST | T.CIRCUMSTANCE | T.BOX),
    ] = False
    env: Annotated[
        Environment, Setting("A variable in the box.", "K=V", "Box", T.CONTAINED | T.MERGED | T.BOX, steers_setup=bool)
    ] = {}
    secret: Annotated[
        Variables,
        Setting("Pass in a host variable, masked and never stored.", "NAME", "Box", T.HOST | T.CIRCUMSTANCE | T.BOX),
    ] = ()
    memory: Annotated[
        Size, Field(ge=16 * 1024**2), Setting("Memory, without swap.", "SIZE", "Box", _RESOURCE, tighter=min)
    ] = 2 * 1024**3
    cpus: Annotated[float, Field(ge=0.01), Setting("CPUs.", "N", "Box", _RESOURCE, tighter=min)] = 2
    pids: Annotated[int, Field(ge=16), Setting("Processes and threads.", "N", "Box", _RESOURCE, tighter=min)] = 512
    user: Annotated[Text | None, Setting("Who runs commands in the box.", "NAME|UID[:GID]", "Box", T.BOX)] = None
    writable_root: Annotated[bool, Setting("Let commands write outside the workspace.", "", "Box", T.BOX)] = False
    shell_init: Annotated[
        BoxText | None,
        Setting(
            "Shell code to run before set-up, each command and each check.",
            "CMD",
            "Box",
            T.CONTAINED | T.BOX,
            steers_setup=bool,
        ),
    ] = None
    engine: Annotated[
        Literal["docker", "bubblewrap"],
        Setting("What runs boxes.", "docker|bubblewrap", "Box", T.CIRCUMSTANCE | T.BOX | T.ENGINE),
    ] = "docker"
    runtime: Annotated[
        Text | None, Setting("A container runtime, such as runsc or kata.", "NAME", "Box", T.BOX | T.ENGINE)
    ] = None

    max_turns: Annotated[Count, _limit("Model replies in one conversation.", "N")] = 100
    max_seconds: Annotated[Seconds, _limit("Time for the run, once its image is there.", "S", T.BOX)] = 1800
    command_timeout: Annotated[Seconds, _limit("Time for a command, unless it asks for more.", "S", T.OWN_LOOP)] = 120
    max_tool_calls: Annotated[int | None, Field(ge=0), _limit("Tool calls in the run.", "N", T.OWN_LOOP)] = None
    token_budget: Annotated[Count | None, _limit("Input and output tokens in the run.", "TOKENS")] = None
    max_cost: Annotated[float | None, Field(gt=0), _limit("Spend in the run.", "USD")] = None
    max_repeats: Annotated[Count, _limit("Repeats of a call with the same result.", "N", T.OWN_LOOP)] = 3
    max_tool_errors: Annotated[Count, _limit("Turns in a row in which no call can run.", "N", T.OWN_LOOP)] = 5
    stall_limit: Annotated[Count, _limit("Times running that the checks fail the same way.", "N")] = 3
    max_iters: Annotated[Count, _limit("Fresh conversations on the same workspace.", "N", T.UNATTENDED)] = 1
    max_task_size: Annotated[Size, _limit("Size of the task.", "SIZE")] = 1024**2
    max_files: Annotated[Count, _limit("Files in the source.", "N", T.PROJECT)] = 200_000
    max_source_size: Annotated[Size, _limit("Size of the source.", "SIZE", T.PROJECT)] = 5 * 1024**3
    max_patch_size: Annotated[Size, _limit("Size of the patch.", "SIZE", T.PATCH)] = 50 * 1024**2
    max_workspace_size: Annotated[Size, _limit("Size of all that the boxes write.", "SIZE", T.BOX)] = 10 * 1024**3
    min_free_disk: Annotated[
        Size, _limit("Stop when the disk has less than this free.", "SIZE", T.BOX | T.CIRCUMSTANCE, tighter=max)
    ] = 1024**3


class Proposal(Value):
    """What a batch's row gives to be verified, in the place of a task."""

    patch: Path | None = None
    ref: Text | None = None


class Job(Settings):
    proposal: Proposal | None = None
    folder: str = ""
    """Of a `repo` that is a URL, the part to work on."""
    config_files: tuple[ConfigFile, ...] = ()
    """Those that were read for this job. They stay out of the box, should they lie in the source."""

    @property
    def workdir(self) -> str:
        """Where boxes have the workspace."""
        return self.repo_in_image or Policy.workdir

    @property
    def other_agent(self) -> AgentSetting | None:
        return None if self.agent in (None, OWN) else agent_named(str(self.agent), self.agents)

    def for_own_loop(self, given: Collection[str] = ()) -> list[str]:
        """The settings that ask something of loopbox's own loop. One at its default does only if it is in `given`."""
        asked = [name for name in having(T.OWN_LOOP) if name in given or getattr(self, name) != _default(name)]
        return [name for name in asked if not _is_off(getattr(self, name))]

    def require_fit_for_agent(self, given: Collection[str] = ()) -> None:
        """Raises ValueError. A guard is refused wherever it is set, and any other such setting if it is in `given`."""
        if self.agent in (None, OWN):
            return
        names = [f"--{name.replace('_', '-')}" for name in self.for_own_loop(given) if name in (*given, *_GUARDS)]
        names += [f"hooks.{name}" for name in ("before_tool", "after_tool") if self.hooks and getattr(self.hooks, name)]
        if names:
            raise ValueError(
                f"{' and '.join(names)} can only work on loopbox's own loop, and with --agent another makes the calls. "
                "Leave out one or the other"
            )
        if self.plan is not None or self.generate:
            raise ValueError("--agent needs a model, and --plan or --generate takes the model's place. Give one")
        if self.engine != "docker":
            raise ValueError(f"The {self.engine} engine has no gateway for an --agent. Use --engine docker")

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> "Job":
        if len(self.task) * 4 > self.max_task_size and len(self.task.encode(errors="replace")) > self.max_task_size:
            raise ValueError(f"The task is over {self.max_task_size:,} bytes. Shorten it, or raise --max-task-size")
        if self.plan is not None and self.generate:
            raise ValueError("--plan and --generate both take the model's place. Give one")
        if self.generate and self.read_only:
            raise ValueError("--generate could change nothing under --read-only. Give one")
        if self.repo_in_image and not (self.image and re.match(r"/+[^/]", self.repo_in_image)):
            raise ValueError("--repo-in-image needs --image, and an absolute path such as /testbed")
        if self.network == "open" and self.allow_host:
            raise ValueError("--network open would ignore --allow-host. Give one")
        places = sorted(
            f"{place}/" for place in (self.workdir.rstrip("/"), *(split_mount(one)[1] for one in self.mount))
        )
        for outer, inner in pairwise(places):
            if inner.startswith(outer):
                raise ValueError(
                    f"--mount: {inner[:-1]} and {outer[:-1]} overlap. Give each mount a place of its own outside "
                    f"{self.workdir}, such as /opt/tools"
                )
        self.require_fit_for_agent()
        return self


def _is_off(value: object) -> bool:
    return value is None or value is False or value == "off"


def _default(name: str) -> object:
    return Settings.model_fields[name].default


SETTINGS = {
    name: next(note for note in field.metadata if isinstance(note, Setting))
    for name, field in Settings.model_fields.items()
}


def having(traits: T) -> tuple[str, ...]:
    """The names of the settings that have any of these traits."""
    return tuple(name for name, setting in SETTINGS.items() if setting.has(traits))
