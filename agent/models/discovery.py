"""What a server says of itself. All of it is best effort: any answer, or none, leaves the run able to start."""

import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from loopbox.agent.model import Listener, Remark
from loopbox.base.deadline import Deadline

from .endpoint import Route, ServerKind, without_variant
from .errors import RequestFailure, explain
from .http import Connection
from .loose_json import Json, at, mappings, number, string

LOOK_SECONDS = 5.0
LOAD_SECONDS = 300.0
NO_ANSWER = ("unreachable", "silent")
_THINKING = ("capabilities", "thinking", "types")


@dataclass(frozen=True)
class ServerInfo:
    kind: ServerKind | None = None
    window: int | None = None
    tools: bool | None = None
    max_output: int | None = None
    parameters: int | None = None
    always_thinks: bool = False


class Discovery:
    def __init__(self, connection: Connection, deadline: Deadline, listen: Listener) -> None:
        self._connection, self._deadline, self._listen = connection, deadline, listen
        self._entries: list[Json] = []
        self.failure: RequestFailure | None = None
        """Why the server did not list its models."""

    def route(self) -> Route:
        """Settles which model the connection is to. It calls `models`."""
        connection, listed = self._connection, self.models()
        if not connection.route.name and self.failure and self.failure.kind in (*NO_ANSWER, "tls", "key"):
            raise explain(self.failure, connection.route, None)
        connection.route = connection.route.among(listed)
        return connection.route

    def models(self) -> tuple[str, ...]:
        connection = self._connection
        if connection.route.vendor:
            return ()
        self._entries = self._listing(connection.api)
        if (
            self.failure
            and self.failure.kind == "not_found"
            and connection.route.wire != "anthropic"
            and connection.api != connection.route.base
        ):
            self._entries = mappings(self._get(connection.route.base + "/models"), "data")
            connection.api = connection.route.base if self._entries else connection.api
        return tuple(filter(None, (string(entry, "id") for entry in self._entries)))

    def server(self) -> ServerInfo:
        """Call `models` first."""
        route = self._connection.route
        if self.failure and self.failure.kind in NO_ANSWER:
            return ServerInfo()
        names = (route.name, without_variant(route.name))
        entry = next((entry for name in names for entry in self._entries if entry.get("id") == name), None)
        if entry is None and len(self._entries) == 1 and self._entries[0].get("owned_by") == "llamacpp":
            entry = self._entries[0]  # It answers to any name.
        if window := number(entry, "max_model_len"):
            return ServerInfo("vLLM", window)
        if route.wire == "anthropic" and (found := self._anthropic()):
            return found
        if route.vendor:
            return ServerInfo()
        if window := number(entry, "context_length") or number(entry, "context_window"):
            allowed = number(entry, "top_provider", "max_completion_tokens") or number(entry, "max_completion_tokens")
            return ServerInfo(window=window, max_output=allowed or None)
        return self._llama_cpp(entry) or self._ollama() or self._lm_studio() or ServerInfo()

    def _listing(self, api: str) -> list[Json]:
        patience, told = Deadline(LOAD_SECONDS), False
        while True:
            try:
                return mappings(self._connection.look_up(api + "/models", self._deadline, LOOK_SECONDS), "data")
            except RequestFailure as failure:
                if "loading" not in failure.hints or patience.over:
                    self.failure = failure
                    return []
            if not told:
                self._listen(Remark("Waiting for the server to load its model."))
                told = True
            self._deadline.sleep(0.25)

    def _get(self, url: str, body: Json | None = None, seconds: float | None = None) -> Any:
        if self.failure and self.failure.kind in NO_ANSWER:
            return None
        try:
            return self._connection.look_up(url, self._deadline, seconds or LOOK_SECONDS, body)
        except RequestFailure as failure:
            if failure.kind in NO_ANSWER:  # One silence is enough.
                self.failure = failure
            return None

    def _anthropic(self) -> ServerInfo | None:
        model = self._get(f"{self._connection.api}/models/{quote(self._connection.route.name, safe='')}")
        window, allowed = number(model, "max_input_tokens"), number(model, "max_tokens")
        can = {kind: at(model, *_THINKING, kind, "supported") for kind in ("adaptive", "disabled")}
        always = can == {"adaptive": True, "disabled": False}
        found = ServerInfo(window=window or None, max_output=allowed or None, always_thinks=always)
        return found if window or allowed else None

    def _llama_cpp(self, entry: Json | None) -> ServerInfo | None:
        route = self._connection.route
        props = self._get(route.root + "/props")
        if at(props, "role") == "router":
            props = self._get(f"{route.root}/props?model={quote(route.name, safe='')}", seconds=LOAD_SECONDS)
        window = number(props, "default_generation_settings", "n_ctx") or number(entry, "meta", "n_ctx")
        if not window:
            return None
        tools = at(props, "chat_template_caps", "supports_tools")
        parameters = number(entry, "meta", "n_params") or None
        return ServerInfo("llama.cpp", window, tools if isinstance(tools, bool) else None, parameters=parameters)

    def _ollama(self) -> ServerInfo | None:
        root, name = self._connection.route.root, self._connection.route.name
        running = self._get(root + "/api/ps")
        if not isinstance(at(running, "models"), list) or "data" in running:  # Some answer any path with a listing.
            return None
        shown = self._get(root + "/api/show", {"model": name})
        able = at(shown, "capabilities")
        tools = "tools" in able if isinstance(able, list) else None
        parameters = number(shown, "model_info", "general.parameter_count")
        parameters = parameters or _count(string(shown, "details", "parameter_size"))
        server = ServerInfo("Ollama", _ollama_window(running, name), tools, parameters=parameters or None)
        if server.window:
            return server
        # Only a loaded model has a window, and a request without a prompt loads it.
        self._get(root + "/api/generate", {"model": name, "stream": False}, LOAD_SECONDS)
        return replace(server, window=_ollama_window(self._get(root + "/api/ps"), name))

    def _lm_studio(self) -> ServerInfo | None:
        root, name = self._connection.route.root, self._connection.route.name
        # Tool support is not taken from here: LM Studio has a fallback of its own for models without it.
        for model in mappings(self._get(root + "/api/v1/models"), "models"):
            loaded = mappings(model, "loaded_instances")
            chosen = [each for each in loaded if each.get("id") == name]
            if chosen or model.get("key") == name:
                sizes = (number(each, "config", "context_length") for each in chosen or loaded)
                parameters = _count(string(model, "params_string")) or None
                return ServerInfo("LM Studio", min(sizes, default=0) or None, parameters=parameters)
        for model in mappings(self._get(root + "/api/v0/models"), "data"):
            if model.get("id") == name and "state" in model:
                return ServerInfo("LM Studio", number(model, "loaded_context_length") or None)
        return None


def _count(text: str) -> int:
    """Of "1.7B" or "135M". Zero for anything else."""
    found = re.fullmatch(r"(\d{1,5}(?:\.\d{1,5})?)([MB])", text)
    return int(float(found[1]) * {"M": 1e6, "B": 1e9}[found[2]]) if found else 0


def _ollama_window(running: Any, name: str) -> int | None:
    names = (name.lower(), name.lower() + ":latest")
    for model in mappings(running, "models"):
        if string(model, "name").lower() in names or string(model, "model").lower() in names:
            return number(model, "context_length") or None
    return None
