"""What was asked. Each setting is declared here once; its flag, variable, config key and help come from this."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from loopbox.base.units import Seconds, Size


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str = ""
    group: str = "Job"
    flag: bool = True
    """False for nested values, which only a config file can give."""
    host: bool = False
    """It runs something on the host, or says where keys go. A batch file may not set it."""
    path: bool = False
    """In a file, it is relative to that file."""


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def as_pairs(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: str(item).lower() if isinstance(item, bool) else item for name, item in value.items()}
    items = _listed(value)
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) and "=" in item for item in items):
        raise ValueError("should be NAME=VALUE. To pass on a variable of the host, use --secret NAME")
    return dict(item.split("=", 1) for item in items)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("should be only the name of a variable, such as NPM_TOKEN")
    return name


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should not hold a NUL character")
    return text


Text = Annotated[str, AfterValidator(_no_nul)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Variable = Annotated[str, AfterValidator(_variable)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]


class _Value(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


class HostCommand(_Value):
    """Shell code that runs on the host, in `cwd`: the folder of the config file that gave it."""

    cmd: Text
    cwd: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"cmd": value} if isinstance(value, str) else value


HostCommands = Annotated[tuple[HostCommand, ...], BeforeValidator(_listed)]


class Hooks(_Value):
    before_tool: HostCommands = ()
    after_tool: HostCommands = ()
    stop: HostCommands = ()
    timeout: Seconds = 60


class Prices(_Value):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    cache_write: Amount | None = None


_CHECKS, _MODEL, _BOX, _LIMITS = "Checks", "Model", "Box", "Limits"


class Job(_Value):
    task: Annotated[str, Setting("What to do, in words.", "TEXT")] = ""
    repo: Annotated[Text, Setting("A folder or a git URL. It is only read.", "PATH|URL", path=True)] = "."
    ref: Annotated[Text | None, Setting("Start from this branch, tag or commit.", "REF")] = None
    include: Annotated[Texts, Setting("Also copy ignored files that match.", "GLOB")] = ()
    repo_in_image: Annotated[Text | None, Setting("Work on the project at this path in --image.", "PATH")] = None
    instructions: Annotated[Path | None, Setting("A file of your rules, added to the prompt.", "FILE", path=True)] = (
        None
    )
    read_only: Annotated[bool, Setting("Let the agent look and plan, but change nothing.")] = False
    gate: Annotated[
        Literal["ask", "all", "off"], Setting("Hold destructive commands, all calls, or none for a yes.", "ask|all|off")
    ] = "ask"
    on_green: Annotated[HostCommand | None, Setting("Run on the host once, after `passed`.", "CMD", host=True)] = None
    hooks: Annotated[Hooks | None, Setting("Host programs that may block.", flag=False, host=True)] = None

    check: Annotated[Texts, Setting("A command that must pass on the patch.", "CMD", _CHECKS)] = ()
    checks_file: Annotated[Path | None, Setting("Checks in YAML, TOML or JSON.", "FILE", _CHECKS, path=True)] = None
    check_timeout: Annotated[Seconds, Setting("Time for each check.", "S", _CHECKS)] = 600
    protect: Annotated[Texts, Setting("Fail a patch that touches these paths.", "GLOB", _CHECKS)] = ()
    unprotect: Annotated[Texts, Setting("Let the patch change these tests or their settings.", "GLOB", _CHECKS)] = ()
    skip_if_passing: Annotated[bool, Setting("Stop at once if the checks already pass.", group=_CHECKS)] = False
    check_after_edit: Annotated[bool, Setting("Check after each change; stop once green.", group=_CHECKS)] = False

    model: Annotated[
        Text | None, Setting("anthropic/NAME, openai/NAME, ollama/NAME, or a name at --base-url.", "NAME", _MODEL)
    ] = None
    base_url: Annotated[Text | None, Setting("Your server. Its key: LOOPBOX_API_KEY.", "URL", _MODEL, host=True)] = None
    plan: Annotated[
        Path | tuple[Any, ...] | None, Setting("A JSON list of calls, in the model's place.", "FILE", _MODEL, path=True)
    ] = None
    generate: Annotated[Text | None, Setting("A command in the box, in the model's place.", "CMD", _MODEL)] = None
    tool_format: Annotated[
        Literal["auto", "native", "text"], Setting("How the model writes calls.", "auto|native|text", _MODEL)
    ] = "auto"
    effort: Annotated[Text | None, Setting("Reasoning effort, such as low or high.", "LEVEL", _MODEL)] = None
    max_output_tokens: Annotated[Count | None, Setting("Cap on one reply.", "TOKENS", _MODEL)] = None
    context_budget: Annotated[Count, Setting("Compact history near this size.", "TOKENS", _MODEL)] = 60_000
    context_window: Annotated[Count | None, Setting("The window, if the server hides it.", "TOKENS", _MODEL)] = None
    prices: Annotated[Prices | None, Setting("Your own prices.", group=_MODEL, flag=False)] = None
    extra_body: Annotated[dict[str, Any], Setting("Extra request fields.", group=_MODEL, flag=False)] = {}
    extra_headers: Annotated[dict[str, Text], Setting("Extra headers.", group=_MODEL, flag=False, host=True)] = {}

    image: Annotated[
        Text | None, Setting("python (the default), node, build, any image, or a Dockerfile.", "REF", _BOX)
    ] = None
    setup: Annotated[Text | None, Setting("Install dependencies once, with network.", "CMD|auto", _BOX)] = None
    build: Annotated[Text | None, Setting("Run on the patched tree before every check.", "CMD", _BOX)] = None
    allow_host: Annotated[Texts, Setting("A name or *.suffix that boxes may reach.", "HOST[:PORT]", _BOX)] = ()
    network: Annotated[Literal["none", "open"], Setting("`open` lifts all network rules.", "none|open", _BOX)] = "none"
    host_settings: Annotated[
        bool, Setting("Pass on the host's CA bundle, proxy and package index.", group=_BOX, host=True)
    ] = False
    env: Annotated[dict[Variable, Text], BeforeValidator(as_pairs), Setting("A variable in the box.", "K=V", _BOX)] = {}
    secret: Annotated[
        tuple[Variable, ...],
        BeforeValidator(_listed),
        Setting("Pass in a host variable, masked and never stored.", "NAME", _BOX, host=True),
    ] = ()
    memory: Annotated[Size, Field(ge=16 * 1024**2), Setting("Memory, without swap.", "SIZE", _BOX)] = 2 * 1024**3
    cpus: Annotated[float, Field(ge=0.01), Setting("CPUs.", "N", _BOX)] = 2
    pids: Annotated[int, Field(ge=16), Setting("Processes and threads.", "N", _BOX)] = 512
    user: Annotated[Text | None, Setting("Who runs commands in the box.", "NAME|UID[:GID]", _BOX)] = None
    writable_root: Annotated[bool, Setting("Let commands write outside the workspace.", group=_BOX)] = False
    shell_init: Annotated[Text | None, Setting("Shell code to run before each command and check.", "CMD", _BOX)] = None
    engine: Annotated[Literal["docker", "bubblewrap"], Setting("What runs boxes.", "docker|bubblewrap", _BOX)] = (
        "docker"
    )
    runtime: Annotated[Text | None, Setting("A container runtime, such as runsc or kata.", "NAME", _BOX)] = None

    max_turns: Annotated[Count, Setting("Model replies in one conversation.", "N", _LIMITS)] = 25
    max_seconds: Annotated[Seconds, Setting("Time for the run, once its image is there.", "S", _LIMITS)] = 1800
    command_timeout: Annotated[Seconds, Setting("Time for a command, unless it asks for more.", "S", _LIMITS)] = 120
    max_tool_calls: Annotated[int | None, Field(ge=0), Setting("Tool calls in the run.", "N", _LIMITS)] = None
    token_budget: Annotated[Count | None, Setting("Input and output tokens in the run.", "TOKENS", _LIMITS)] = None
    max_cost: Annotated[float | None, Field(gt=0), Setting("Spend in the run.", "USD", _LIMITS)] = None
    max_repeats: Annotated[Count, Setting("Repeats of a call with the same result.", "N", _LIMITS)] = 3
    max_tool_errors: Annotated[Count, Setting("Calls in a row that cannot run.", "N", _LIMITS)] = 5
    stall_limit: Annotated[Count, Setting("Times running that the checks fail the same way.", "N", _LIMITS)] = 3
    max_iters: Annotated[Count, Setting("Fresh conversations on the same workspace.", "N", _LIMITS)] = 1
    max_task_size: Annotated[Size, Setting("Size of the task.", "SIZE", _LIMITS)] = 1024**2
    max_files: Annotated[Count, Setting("Files in the source.", "N", _LIMITS)] = 200_000
    max_source_size: Annotated[Size, Setting("Size of the source.", "SIZE", _LIMITS)] = 5 * 1024**3
    max_patch_size: Annotated[Size, Setting("Size of the patch.", "SIZE", _LIMITS)] = 50 * 1024**2
    max_workspace_size: Annotated[Size, Setting("Size that a workspace may reach.", "SIZE", _LIMITS)] = 10 * 1024**3
    min_free_disk: Annotated[Size, Setting("Stop when the disk has less than this free.", "SIZE", _LIMITS)] = 1024**3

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
        return self


SETTINGS = {
    name: next(note for note in field.metadata if isinstance(note, Setting)) for name, field in Job.model_fields.items()
}
