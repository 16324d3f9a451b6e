"""All that may reach the provider, on each wire. Nothing here makes it fetch, run or keep anything.

Also missing on purpose is whatever would cost more than the price that is known: tiers of service, several choices,
and caches that last longer.
"""

from loopbox.agent.models.endpoint import WireName

from .filtering import Kinds, Shape, data, fields, inline, plain, schema


def _written_out(value: object) -> bool:
    parts = value if isinstance(value, list) else []
    return bool(parts) and all(
        isinstance(part, dict) and set(part) == {"type", "text"} and all(map(plain, part.values())) for part in parts
    )


_CACHE = fields("type")

_SOURCE = Kinds({"base64": fields("media_type data"), "text": fields("media_type data")})
_SHOWN = {
    "text": fields("text", cache_control=_CACHE),
    "image": {"source!": _SOURCE, "cache_control": _CACHE},
    "document": {"source!": _SOURCE, **fields("title context", cache_control=_CACHE)},
    "tool_reference": fields("tool_name", cache_control=_CACHE),
}
_RESULT = (plain, [Kinds(_SHOWN, text="text")])
_BLOCKS = {
    **_SHOWN,
    "tool_use": fields("id name", input=data, caller=fields("type"), cache_control=_CACHE),
    "tool_result": fields("tool_use_id is_error", content=_RESULT, cache_control=_CACHE),
    "thinking": fields("thinking signature"),
    "redacted_thinking": fields("data"),
}
_OWN_TOOL = fields(
    "name! description strict defer_loading eager_input_streaming",
    input_schema=schema,
    input_examples=data,
    cache_control=_CACHE,
)
_MESSAGES = fields(
    "model max_tokens stream temperature top_p top_k",
    messages=[fields("role", content=(plain, [Kinds(_BLOCKS, text="text")]))],
    system=(plain, [Kinds({"text": _SHOWN["text"]})]),
    tools=[Kinds({"custom": _OWN_TOOL}, default="custom")],
    tool_choice=fields("type name disable_parallel_tool_use"),
    thinking=fields("type budget_tokens display"),
    output_config=fields("effort", format=fields("type", schema=schema)),
    stop_sequences=[plain],
    metadata=fields("user_id"),
    cache_control=_CACHE,
)

_PARTS = {
    "text": fields("text", cache_control=_CACHE),
    "refusal": fields("refusal"),
    "image_url": {"image_url!": (inline, {"url!": inline, "detail": plain})},
    "file": {"file!": {"file_data!": inline, "filename": plain}},
}
_FUNCTION = fields("name! description strict", parameters=schema)
_CHAT = fields(
    "model max_tokens max_completion_tokens stream temperature top_p top_k min_p seed frequency_penalty "
    "presence_penalty parallel_tool_calls reasoning_effort verbosity user prompt_cache_key",
    messages=[
        fields(
            "role name tool_call_id refusal reasoning reasoning_content",
            content=(plain, [Kinds(_PARTS, text="text")]),
            tool_calls=[fields("id type", function=fields("name arguments"), extra_content=data)],
            reasoning_details=data,
            cache_control=_CACHE,
        )
    ],
    tools=[Kinds({"function": {"function!": _FUNCTION, "cache_control": _CACHE}})],
    tool_choice=(plain, Kinds({"function": {"function": fields("name")}})),
    response_format=fields("type", json_schema=fields("name description strict", schema=schema)),
    stream_options=fields("include_usage"),
    stop=(plain, [plain]),
)

_INPUTS = {
    "input_text": fields("text"),
    "output_text": fields("text", annotations=lambda value: value == [], logprobs=data),
    "refusal": fields("refusal"),
    "input_image": {"image_url!": inline, "detail": plain},
    "input_file": {"file_data!": inline, "filename": plain},
}
_CONTENT = (plain, [Kinds(_INPUTS, text="input_text")])
_THOUGHTS = [fields("type text")]
_OWN_FUNCTION = {**_FUNCTION, "defer_loading": plain}
_CALLED = {
    "function": _OWN_FUNCTION,
    "custom": fields("name! description defer_loading", format=fields("type syntax definition")),
}
_IN_THE_BOX = {"execution!": lambda value: value == "client"}
_TOOLS = [
    Kinds(
        {
            **_CALLED,
            "namespace": fields("name description", tools=[Kinds(_CALLED)]),
            "tool_search": fields("description", parameters=schema, **_IN_THE_BOX),
        }
    )
]
_TOLD = [Kinds({**_INPUTS, "encrypted_content": fields("encrypted_content")}, text="input_text")]
_ITEMS: dict[str, Shape] = {
    "additional_tools": {**fields("id role"), "tools!": _TOOLS},
    "tool_search_call": fields("id call_id status", arguments=data, **_IN_THE_BOX),
    "tool_search_output": fields("id call_id status", tools=_TOOLS, **_IN_THE_BOX),
    "agent_message": {**fields("id author recipient"), "content!": _TOLD},
    "message": {**fields("id role! status phase"), "content!": _CONTENT},
    "function_call": fields("id call_id name! namespace arguments status"),
    "function_call_output": fields("id call_id! status", output=_CONTENT),
    "custom_tool_call": fields("id call_id name! namespace input status"),
    "custom_tool_call_output": fields("id call_id! name status", output=_CONTENT),
    # Without its content, the provider would look it up by its id.
    "reasoning": (
        fields("id encrypted_content! status", summary=_THOUGHTS, content=_THOUGHTS),
        {**fields("id status", summary=_THOUGHTS), "content!": _written_out},
    ),
}
_RESPONSES = fields(
    "model instructions max_output_tokens stream store temperature top_p parallel_tool_calls truncation user "
    "prompt_cache_key",
    input=(plain, [Kinds(_ITEMS, default="message")]),
    tools=_TOOLS,
    tool_choice=(plain, Kinds({"function": fields("name"), "custom": fields("name")})),
    reasoning=fields("effort summary context"),
    text=fields("verbosity", format=fields("type name description strict", schema=schema)),
    include=[lambda value: value == "reasoning.encrypted_content"],
)

SHAPES: dict[WireName, dict[str, Shape]] = {"anthropic": _MESSAGES, "chat": _CHAT, "responses": _RESPONSES}
STORED = ("previous_response_id", "conversation", "prompt", "thread")
"""These stand for text that lies at the provider. Without them a request means something else, so it is refused."""
