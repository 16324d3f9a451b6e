"""A box's only way out: a filtering proxy.

The box has no network but its own loopback. A sidecar listens there (`relay`), and carries each connection over its
stdin and stdout to this process, where `proxy` asks `rules`, and connects. So the engine may be anywhere, and the way
out closes when this process dies.
"""

from loopbox.sandbox.policy import Egress

from .host import read_host
from .rules import PROXY_PORT, EgressRules


def environment(egress: Egress) -> dict[str, str]:
    """Variables that send clients to the proxy. They hold no credentials."""
    proxy = f"http://127.0.0.1:{PROXY_PORT}"
    names = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(EgressRules.of(egress).direct)}
    return {
        **names,
        **{name.upper(): value for name, value in names.items()},
        "NODE_USE_ENV_PROXY": "1",
        **read_host(egress.host_settings).variables(),
    }


def files(egress: Egress) -> dict[str, bytes]:
    return read_host(egress.host_settings).files()
