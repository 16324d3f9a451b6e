"""MCP servers as a source of tools. They run on the host, and only `client` needs the SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class McpServer:
    name: str
    kind: Literal["stdio", "http", "sse"]
    folder: Path
    argv: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    """What must not reach the model, should the server quote it."""
