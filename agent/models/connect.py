"""From an endpoint's settings to a model that is ready to ask. No token is spent here."""

from dataclasses import replace

from loopbox.agent.model import Listener, Remark
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError

from .client import RemoteModel
from .cost import find_pricing, no_price
from .discovery import Survey
from .endpoint import Endpoint, check_endpoint, find_route
from .http import Link
from .remedies import explain
from .retry import Pause


def connect(endpoint: Endpoint, deadline: Deadline, listen: Listener, pause: Pause | None = None) -> RemoteModel:
    """Raises InputError, ModelError or Cancelled. Importing the SDK takes a second or two."""
    check_endpoint(endpoint)
    link = Link(find_route(endpoint.model, endpoint.base_url), endpoint.extra_headers)
    try:
        return _model(endpoint, link, deadline, listen, pause or Pause())
    except BaseException:
        link.close()
        raise


def _model(endpoint: Endpoint, link: Link, deadline: Deadline, listen: Listener, pause: Pause) -> RemoteModel:
    survey = Survey(link, deadline, listen)
    listed = survey.models()
    if not link.route.name and survey.fault and survey.fault.kind in ("unreachable", "tls", "key"):
        raise explain(survey.fault, link.route, None)
    route = link.route = link.route.among(listed)
    link.load_sdk()
    served = survey.served()
    pricing = find_pricing(route, endpoint.prices, self_hosted=served.kind is not None)
    if endpoint.needs_price and pricing is None:
        raise no_price(route, "--max-cost")
    if served.tools is False and endpoint.tool_format == "native":
        raise InputError(f"{served.kind} serves {route.name} without tool support. Use --tool-format auto or text.")
    if route.vendor and pricing and not served.window:
        served = replace(served, window=pricing.window)
    model = RemoteModel(endpoint, link, served, pricing, pause)
    was_down = survey.fault is not None and survey.fault.text.startswith("cannot connect")
    model.look_again = served.kind in ("Ollama", "LM Studio") or (was_down and not route.vendor)
    if served.kind and served.window:
        listen(Remark(f"{served.kind} serves {route.name} with a context window of {served.window:,} tokens."))
    if served.tools is False and endpoint.tool_format == "auto":
        listen(Remark("The model's template has no tool support; describing the tools in the prompt instead."))
    if endpoint.max_output_tokens and model.cap != endpoint.max_output_tokens:
        listen(Remark(f"--max-output-tokens is more than this model has room for; using {model.cap:,}."))
    return model
