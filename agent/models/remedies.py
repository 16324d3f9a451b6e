"""The words for a request that failed for good: what happened, and what to do."""

from loopbox.agent.model import Overflow
from loopbox.base.errors import ModelError

from .discovery import ServerKind
from .endpoint import Route
from .errors import Fault

_MORE_CONTEXT: dict[ServerKind | None, str] = {
    "llama.cpp": "Start llama-server with a larger -c, or fewer slots (-np).",
    "Ollama": "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or set num_ctx in the model's Modelfile.",
    "vLLM": "Start vLLM with a larger --max-model-len.",
    "LM Studio": "Load the model in LM Studio with a larger context length.",
    None: "Lower --context-budget, or give the server a larger context window (Ollama: OLLAMA_CONTEXT_LENGTH).",
}


def explain(fault: Fault, route: Route, kind: ServerKind | None) -> ModelError:
    where, said = f"The model's server at {route.base}", fault.text.rstrip(".")
    match fault.kind:
        case "overflow":
            message = f"The conversation does not fit the model's context window ({said}). {_MORE_CONTEXT[kind]}"
            return Overflow(message, window=fault.window, tokens=fault.tokens)
        case "key" if route.key:
            return ModelError(f"{where} refused the key ({said}). Check {route.key_variable}.", lasting=True)
        case "key":
            return ModelError(f"{where} wants a key ({said}). Set {route.key_variable}.", lasting=True)
        case "quota":
            return ModelError(f"{where} says the quota is spent ({said}). Add credit, then resume.", lasting=True)
        case "no_tools":
            return ModelError(f"{where} cannot take tools ({said}). Use --tool-format text.", lasting=True)
        case "unreachable":
            return ModelError(f"{where} does not answer ({said}). Check that it is running, and the address.")
        case "tls":
            remedy = "Use http:// if it has no TLS, or name its certificate authority's file in SSL_CERT_FILE."
            return ModelError(f"{where} cannot be trusted ({said}). {remedy}", lasting=True)
        case "transient" | "busy":
            return ModelError(f"{where} kept failing ({said}). Check the server, or resume later.")
    if fault.status == 404:
        pull = f"Run `ollama pull {route.name}`, or check" if kind == "Ollama" else "Check"
        return ModelError(
            f"{where} has no such model or path ({said}). {pull} the name {route.name!r} and the address."
        )
    return ModelError(f"{where} refused the request ({said}). Check the address and the model's settings.")
