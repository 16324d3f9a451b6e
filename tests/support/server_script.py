"""What a scripted model does, and what it sees, in terms that hold on every wire."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: tuple = ()
    """Each is (tool, arguments, id). Arguments that are a string go out as they are. An id of None is made up."""
    thinking: str | None = None
    blocks: tuple = ()
    """Put in front of the reply as they are, on the wires that have blocks."""
    ending: str = "complete"
    """Also "cut_off" or "refused", or any stop reason in the wire's own words."""
    usage: object = "counted"
    """None for no figures, or a dict with some of: input, cached, written, output."""
    status: int = 200
    body: object = None
    """Sent instead of a reply: bytes as they are, anything else as JSON."""
    headers: dict = field(default_factory=dict)
    fault: str | None = None
    """How the stream breaks: "early", "drop", "error", "garbage" or "stall". With "silent" none starts."""
    delay: float = 0
    """Seconds before the first byte."""
    drip: float = 0
    """Seconds between events."""

    def __add__(self, other):
        """One reply with the text and calls of both."""
        return replace(self, text=self.text + other.text, calls=self.calls + other.calls)

    def but(self, **changes):
        return replace(self, **changes)


def say(text="", **details):
    return Turn(text=text, **details)


def use(tool, /, **args):
    return Turn(calls=((tool, args, None),))


def use_raw(tool, arguments, id=None):
    return Turn(calls=((tool, arguments, id),))


def think(thought):
    """Add to it: think("hm") + use(...)."""
    return Turn(thinking=thought)


def fail(status, message="scripted failure", *, headers=None, **error):
    body = {"type": "error", "error": {"type": "api_error", "message": message, **error}}
    return Turn(status=status, body=body, headers=headers or {})


def stall():
    """Never answers. `Server.hung_up` counts the clients that gave up."""
    return Turn(fault="silent")


@dataclass(frozen=True)
class Seen:
    role: str
    """ "user", "assistant" or "tool"."""
    text: str
    calls: tuple = ()
    """Each is (tool, arguments, id)."""


@dataclass(frozen=True)
class Request:
    wire: str
    """ "anthropic", "chat" or "responses"."""
    system: str
    messages: tuple
    tools: tuple
    """Their names."""
    cap: int | None
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    path: str = ""

    @property
    def texts(self):
        return [message.text for message in self.messages]

    @property
    def text(self):
        """All that the model is shown, tool definitions and calls apart."""
        return "\n".join([self.system, *self.texts])

    @property
    def last(self):
        return self.messages[-1].text

    @property
    def results(self):
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def tokens(self):
        """The scripted model's tokenizer takes four bytes at a time."""
        calls = "".join(str(message.calls) for message in self.messages if message.calls)
        size = len((self.text + calls + str(self.body.get("tools", ""))).encode(errors="replace"))
        return size // 4 + 3 * len(self.messages)


class Refusal(Exception):
    def __init__(self, message, status=400, **error):
        super().__init__(message)
        self.status = status
        self.body = {"type": "error", "error": {"type": "invalid_request_error", "message": message, **error}}


def require(condition, message):
    if not condition:
        raise Refusal(message)


def only_fields(value, allowed, where):
    extra = set(value) - set(allowed.split())
    require(not extra, f"{where}.{min(extra, default='')}: Extra inputs are not permitted")


def pieces(text):
    """In three parts, so that a client has to put them together."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
