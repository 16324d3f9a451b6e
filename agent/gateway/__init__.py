"""The model, as another agent in the box reaches it: with no key, within the run's limits, and as no way out.

`server` takes a request, `screen` keeps what `shapes` knows of it, `meter` lets it begin, and `upstream` adds the key.
The reply is passed back as it comes, while `replies` keeps enough of it for the record.
"""

PORT = 43129
NO_KEY = "loopbox-gateway"
"""What the box has in the place of a key."""


def variables() -> dict[str, str]:
    url = f"http://127.0.0.1:{PORT}"
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_BASE": f"{url}/v1",
        "OPENAI_API_KEY": NO_KEY,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": NO_KEY,
    }
