"""The file of `--mcp-config`, in the `mcpServers` form that other programs use. Their own keys are passed over."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, ValidationError

from loopbox.agent.tools.mcp import McpServer
from loopbox.base.errors import InputError
from loopbox.base.extras import require_extra
from loopbox.base.secrets import SHORTEST_KEY, names_a_key
from loopbox.base.text import one_line
from loopbox.base.urls import passwords

from . import documents
from .values import Text, Texts, Value, as_pairs

MOST = 20
_Pairs = Annotated[dict[Text, Text], BeforeValidator(as_pairs)]


class _Entry(Value):
    model_config = ConfigDict(extra="ignore")

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: Text = ""
    args: Texts = ()
    env: _Pairs = Field(default_factory=dict)
    cwd: Text = "."
    url: Text = ""
    headers: _Pairs = Field(default_factory=dict)
    disabled: bool = False


class _File(Value):
    model_config = ConfigDict(extra="ignore")

    servers: dict[str, _Entry] = Field(validation_alias=AliasChoices("mcpServers", "servers"), max_length=MOST)


def read_servers(path: Path) -> list[McpServer]:
    require_extra("mcp", "--mcp-config")
    try:
        entries = _File.model_validate(documents.load(path, "MCP config file") or {}).servers
    except ValidationError as error:
        raise InputError(f"{path}: {documents.explain(error)}", setting="mcp_config") from None
    return [_server(name, entry, path) for name, entry in entries.items() if not entry.disabled]


def _server(name: str, entry: _Entry, path: Path) -> McpServer:
    where, secrets = f"{path}: the server {one_line(name)}", []

    def filled(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1]) or match[2]) is None:
            raise InputError(f"{where} needs the variable {match[1]}, which is not set. Export it first.")
        secrets.extend([value] * names_a_key(match[1]))
        return value

    def expanded(text: str) -> str:
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", filled, text)

    env, headers = ({key: expanded(value) for key, value in pairs.items()} for pairs in (entry.env, entry.headers))
    argv, url = list(map(expanded, [entry.command, *entry.args])), expanded(entry.url)
    kind = entry.type or ("stdio" if entry.command else "http")
    if not (argv[0] if kind == "stdio" else re.match(r"https?://[^\s/]", url)):
        raise InputError(f"{where} needs a `command`, or an http:// or https:// `url`.", setting="mcp_config")
    secrets += [word for key, value in (env | headers).items() if names_a_key(key) for word in (value, *value.split())]
    words = "\n".join([*argv, url, *env.values(), *headers.values()])
    secrets = [value for value in (*secrets, *passwords(words), url.partition("?")[2]) if len(value) >= SHORTEST_KEY]
    secrets += re.findall(r"://([^\s/:@]*:[^\s/]+@)", words)  # In its login, even a short password garbles nothing.
    folder = path.absolute().parent / os.path.expanduser(expanded(entry.cwd))
    return McpServer(name, "http" if kind == "streamable-http" else kind, folder, argv, env, url, headers, secrets)
