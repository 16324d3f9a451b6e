"""The model, as another agent in the box reaches it: with no key, within the run's limits, and as no way out.

`server` takes a request. `requests` keeps only what `shapes` lists, and masks the secrets. `relay` sends it once
`meter` allows, with the key and settings of `upstream`, and passes the reply back as it comes. `pages` and `replies`
read both for the record.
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
