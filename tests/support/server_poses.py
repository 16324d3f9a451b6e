"""How each kind of server describes itself, refuses tools, and meets a prompt that is too long."""

from tests.support.server_script import Refusal


def describe(server, path, body):
    """The answer to a request that is not for a reply, or None for a 404."""
    names, window, size = server.models, server.window, server.parameters
    entries = [{"id": name, "object": "model"} for name in names]
    answers = {"/v1/models": {"object": "list", "data": entries}} if names else {}
    if server.pose == "anthropic":
        answers |= {
            f"/v1/models/{name}": {"id": name, "max_input_tokens": window, "max_tokens": 8192} for name in names
        }
    elif server.pose == "llama.cpp":
        entries[0] |= {"owned_by": "llamacpp", "meta": {"n_ctx": window, "n_ctx_train": 131072, "n_params": size}}
        caps = {"supports_tools": server.tools}
        answers["/props"] = {"default_generation_settings": {"n_ctx": window}, "chat_template_caps": caps}
    elif server.pose == "vllm":
        for entry in entries:
            entry |= {"owned_by": "vllm", "max_model_len": window}
    elif server.pose == "ollama":
        server.loaded |= path == "/api/generate" and body["model"] in names
        running = [{"name": f"{name}:latest", "context_length": window} for name in names if server.loaded]
        able = ["completion", "tools"] if server.tools else ["completion"]
        show = {"capabilities": able, "model_info": {"llama.context_length": 131072, "general.parameter_count": size}}
        answers |= {"/api/ps": {"models": running}, "/api/show": show, "/api/generate": {"done": True}}
    elif server.pose == "lmstudio":
        instances = [{"id": names[0], "config": {"context_length": window}}] if server.loaded else []
        model = {"key": names[0], "loaded_instances": instances, "params_string": size and f"{size / 1e9:g}B"}
        answers["/api/v1/models"] = {"models": [model]}
        return answers.get(path, {"error": f"Unexpected endpoint or method. (GET {path})"})
    return answers.get(path)


def check_tools(server, request):
    if request.tools and not server.tools and server.pose != "llama.cpp":  # llama.cpp drops them without a word.
        flags = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
        raise Refusal(flags if server.pose == "vllm" else f"{request.body['model']} does not support tools")


def overflow(server, request):
    """The refusal of a request that does not fit, if the server gives one."""
    window, size, cap = server.window, request.tokens, request.cap or 0
    if not window or server.pose == "ollama" or size + (cap if server.pose == "vllm" else 0) <= window:
        return None
    limit = f"This model's maximum context length is {window} tokens. However,"
    if server.pose == "llama.cpp":
        message = f"request ({size} tokens) exceeds the available context size ({window} tokens), try increasing it"
        return Refusal(message, code=400, type="exceed_context_size_error", n_prompt_tokens=size, n_ctx=window)
    if server.pose == "vllm":
        return Refusal(
            f"{limit} you requested {cap} output tokens and your prompt contains at least {size} input tokens"
        )
    if server.pose == "lmstudio":
        return Refusal(f"Cannot truncate prompt with n_keep ({size}) >= n_ctx ({window})")
    if request.wire == "anthropic":
        return Refusal(f"prompt is too long: {size} tokens > {window} maximum")
    if request.wire == "responses":
        return Refusal("Your input exceeds the context window of this model.", code="context_length_exceeded")
    return Refusal(f"{limit} your messages resulted in {size} tokens.", code="context_length_exceeded")
