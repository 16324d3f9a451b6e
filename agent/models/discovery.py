"""What a server says of itself. All of it is best effort: any answer, or none, leaves the run able to start."""

from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote

from loopbox.agent.model import Listener, Remark
from loopbox.base.deadline import Deadline

from .errors import Fault
from .http import Link
from .loose import Json, at, mappings, number, string

ServerKind = Literal["llama.cpp", "Ollama", "vLLM", "LM Studio"]

LOOK_SECONDS = 5.0
LOAD_SECONDS = 300.0


@dataclass(frozen=True)
class Served:
    kind: ServerKind | None = None
    window: int | None = None
    tools: bool | None = None
    max_output: int | None = None


class Survey:
    def __init__(self, link: Link, deadline: Deadline, listen: Listener) -> None:
        self._link, self._deadline, self._listen = link, deadline, listen
        self._entries: list[Json] = []
        self.fault: Fault | None = None
        """Why the server did not list its models."""

    def models(self) -> tuple[str, ...]:
        link = self._link
        if link.route.vendor:
            return ()
        self._entries = self._listing(link.api)
        if self.fault and self.fault.status == 404 and link.route.wire != "anthropic" and link.api != link.route.base:
            self._entries = mappings(self._get(link.route.base + "/models"), "data")
            link.api = link.route.base if self._entries else link.api
        return tuple(filter(None, (string(entry, "id") for entry in self._entries)))

    def served(self) -> Served:
        """Call `models` first."""
        route = self._link.route
        if self.fault and self.fault.kind == "unreachable":
            return Served()
        entry = next((entry for entry in self._entries if entry.get("id") == route.name), None)
        if entry is None and len(self._entries) == 1 and self._entries[0].get("owned_by") == "llamacpp":
            entry = self._entries[0]  # It answers to any name.
        if window := number(entry, "max_model_len"):
            return Served("vLLM", window)
        if route.wire == "anthropic" and (found := self._anthropic()):
            return found
        if route.vendor:
            return Served()
        if window := number(entry, "context_length") or number(entry, "context_window"):
            allowed = number(entry, "top_provider", "max_completion_tokens") or number(entry, "max_completion_tokens")
            return Served(window=window, max_output=allowed or None)
        return self._llama_cpp(entry) or self._ollama() or self._lm_studio() or Served()

    def _listing(self, api: str) -> list[Json]:
        patience, told = Deadline(LOAD_SECONDS), False
        while True:
            try:
                return mappings(self._link.look_up(api + "/models", self._deadline, LOOK_SECONDS), "data")
            except Fault as fault:
                if "loading model" not in fault.text.lower() or patience.over:
                    self.fault = fault
                    return []
            if not told:
                self._listen(Remark("Waiting for the server to load its model."))
                told = True
            self._deadline.sleep(0.25)

    def _get(self, url: str, body: Json | None = None, seconds: float | None = None) -> Any:
        if self.fault and self.fault.kind == "unreachable":
            return None
        try:
            return self._link.look_up(url, self._deadline, seconds or LOOK_SECONDS, body)
        except Fault as fault:
            if fault.kind == "unreachable":  # One silence is enough.
                self.fault = fault
            return None

    def _anthropic(self) -> Served | None:
        model = self._get(f"{self._link.api}/models/{quote(self._link.route.name, safe='')}")
        window, allowed = number(model, "max_input_tokens"), number(model, "max_tokens")
        return Served(window=window or None, max_output=allowed or None) if window or allowed else None

    def _llama_cpp(self, entry: Json | None) -> Served | None:
        route = self._link.route
        props = self._get(route.root + "/props")
        if at(props, "role") == "router":
            props = self._get(f"{route.root}/props?model={quote(route.name, safe='')}", seconds=LOAD_SECONDS)
        window = number(props, "default_generation_settings", "n_ctx") or number(entry, "meta", "n_ctx")
        if not window:
            return None
        tools = at(props, "chat_template_caps", "supports_tools")
        return Served("llama.cpp", window, tools if isinstance(tools, bool) else None)

    def _ollama(self) -> Served | None:
        root, name = self._link.route.root, self._link.route.name
        running = self._get(root + "/api/ps")
        if not isinstance(at(running, "models"), list) or "data" in running:  # Some answer any path with a listing.
            return None
        able = at(self._get(root + "/api/show", {"model": name}), "capabilities")
        served = Served("Ollama", _ollama_window(running, name), "tools" in able if isinstance(able, list) else None)
        if served.window:
            return served
        # Only a loaded model has a window, and a request without a prompt loads it.
        self._get(root + "/api/generate", {"model": name, "stream": False}, LOAD_SECONDS)
        return replace(served, window=_ollama_window(self._get(root + "/api/ps"), name))

    def _lm_studio(self) -> Served | None:
        root, name = self._link.route.root, self._link.route.name
        # Tool support is not taken from here: LM Studio has a fallback of its own for models without it.
        for model in mappings(self._get(root + "/api/v1/models"), "models"):
            loaded = mappings(model, "loaded_instances")
            chosen = [each for each in loaded if each.get("id") == name]
            if chosen or model.get("key") == name:
                sizes = (number(each, "config", "context_length") for each in chosen or loaded)
                return Served("LM Studio", min(sizes, default=0) or None)
        for model in mappings(self._get(root + "/api/v0/models"), "data"):
            if model.get("id") == name and "state" in model:
                return Served("LM Studio", number(model, "loaded_context_length") or None)
        return None


def _ollama_window(running: Any, name: str) -> int | None:
    names = (name.lower(), name.lower() + ":latest")
    for model in mappings(running, "models"):
        if string(model, "name").lower() in names or string(model, "model").lower() in names:
            return number(model, "context_length") or None
    return None
