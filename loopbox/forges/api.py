"""JSON over HTTP with one forge. The token goes to no other address, whatever a redirect or a link to a page says."""

import itertools
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx2

from loopbox.agent.models.errors import asked_wait
from loopbox.agent.models.loose_json import Json, at, mappings, string
from loopbox.base.deadline import Cancelled, Deadline, in_background
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.secrets import Masker
from loopbox.base.text import encodable, one_line
from loopbox.base.units import size_text
from loopbox.workspaces.source.sites import Site

from .pacing import Pace, take_turn

Say = Callable[[str], None]
_TRIES = 6
_LONGEST_WAIT = 3700
_REMEDIES = {
    401: "Check the token.",
    403: "Check what the token may do.",
    404: "It is gone, or the token may not see it.",
}
MOST_PAGES = 2000
"""Of 50 or 100 items, so enough for as many repositories as a batch takes."""
LARGEST_ANSWER = 32 * 1024**2
ANSWER_SECONDS = 120


class ForgeError(LoopboxError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """None if no answer came, and 429 for any rate limit."""


@contextmanager
def ignoring(status: int) -> Iterator[None]:
    """Leaves the block if the forge answers with this status."""
    try:
        yield
    except ForgeError as error:
        if error.status != status:
            raise


class Api:
    def __init__(self, site: Site, base: str, pace: Pace, deadline: Deadline, say: Say) -> None:
        self.site, self.deadline, self._base, self._pace, self._say = site, deadline, base, pace, say
        self._mask, self._paused_until = Masker([site.token]), 0.0
        headers = {"Accept": "application/json", "User-Agent": "loopbox"}
        headers |= {"Authorization": f"Bearer {site.token}"} if site.token else {}
        try:
            on_this_machine = httpx2.URL(base).host in ("localhost", "127.0.0.1", "::1")
        except (httpx2.InvalidURL, UnicodeError):
            raise InputError(f"{one_line(site.root, 200)} is no address of a forge. Check it.") from None
        self._http = httpx2.Client(
            headers=headers, timeout=httpx2.Timeout(ANSWER_SECONDS, connect=10), trust_env=not on_this_machine
        )

    def get(self, path: str, /, **query: Any) -> Any:
        return self._json(self._ask("GET", path, query, None))

    def write(self, method: str, path: str, /, **body: Any) -> Any:
        return self._json(self._ask(method, path, {}, body))

    def pages(self, path: str, inner: str = "", **query: Any) -> Iterator[Json]:
        """Every item of a list, which each answer has at its top or under `inner`."""
        for page in range(1, MOST_PAGES + 1):
            response = self._ask("GET", path, {**query, "page": page}, None)
            if _last_page(response) > MOST_PAGES:
                break
            items = mappings(self._json(response), *filter(None, [inner]))
            yield from items
            if not (items and ("next" in response.links or response.headers.get("x-next-page"))):
                return
        raise ForgeError(f"The list at {self.site.root} has over {MOST_PAGES:,} pages. Ask for less.")

    def close(self) -> None:
        self._http.close()

    def _ask(self, method: str, path: str, query: Mapping[str, Any], body: Json | None) -> httpx2.Response:
        """Tries again after a fault or a rate limit, but never sends a POST twice that may have been carried out."""
        request = self._http.build_request(method, self._base + path, params=query or None, json=body)
        for attempt in itertools.count(1):
            self.deadline.sleep(self._paused_until - time.monotonic())
            if method != "GET":
                take_turn(self.site.root, self._pace, self.deadline, self._say)
            try:
                response = self._send(request)
            except httpx2.RequestError as error:
                if method == "POST" or attempt >= _TRIES // 2:
                    said = one_line(self._mask(str(error)), 200)
                    raise ForgeError(f"{self.site.root} does not answer ({said}). Check it, then try again.") from None
                self._pause(0.1 * 2**attempt)
                continue
            if response.is_success:
                break
            wait, moved = _rate_limit(response, attempt), response.next_request
            if attempt >= _TRIES:
                raise self._refusal(response, wait)
            if moved and moved.method == method and str(moved.url).startswith(f"{self._base}/"):  # It was renamed.
                request = moved
            elif wait is not None and wait <= _LONGEST_WAIT:
                self._say(f"{self.site.root} asks for a wait of {wait:,.0f} s.")
                self._pause(wait)
            elif wait is None and response.is_server_error and method != "POST":
                self._pause(0.1 * 2**attempt)
            else:
                raise self._refusal(response, wait)
        return response

    def _pause(self, seconds: float) -> None:
        """For every thread, unless another has been told to wait for longer."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return Deadline(ANSWER_SECONDS, self.deadline).result(in_background(lambda: self._read(request)))
        except Cancelled:
            self.deadline.check()
            raise httpx2.ReadTimeout(f"no whole answer in {ANSWER_SECONDS} s") from None

    def _read(self, request: httpx2.Request) -> httpx2.Response:
        """As `Client.send` does, but with a limit on the unpacked body."""
        with closing(self._http.send(request, stream=True)) as streamed:
            body = bytearray()
            for piece in streamed.iter_bytes():
                body += piece
                if len(body) > LARGEST_ANSWER:
                    what = f"{self.site.root} answered with over {size_text(LARGEST_ANSWER)}, which no forge does"
                    raise ForgeError(f"{what}. Check the address.", streamed.status_code)
        streamed.headers.pop("content-encoding", None)
        response = httpx2.Response(streamed.status_code, headers=streamed.headers, content=bytes(body), request=request)
        response.next_request = streamed.next_request
        return response

    def _json(self, response: httpx2.Response) -> Any:
        try:
            # JSON can spell half of a character, which no URL or file could hold.
            return json.loads(encodable(json.dumps(response.json(), ensure_ascii=False))) if response.content else None
        except (ValueError, RecursionError):
            raise ForgeError(
                f"{self.site.root} answered with something other than JSON. Check the address.", 200
            ) from None

    def _refusal(self, response: httpx2.Response, wait: float | None) -> ForgeError:
        status, said = response.status_code, ""
        with suppress(ValueError, RecursionError):
            body = response.json()
            said = _words(
                [at(body, "message") or at(body, "error_description") or at(body, "error"), at(body, "errors")]
            )
        remedy = _remedy(status) if wait is None else f"Its rate limit is met. Try again in {wait:,.0f} s."
        if wait is None and status in (401, 403, 404) and not self.site.token:
            remedy = f"It may be private. {self.site.how_to_log_in()}"
        what = f"{response.request.method} {one_line(response.request.url.path, 120)}"
        quoted = f" ({one_line(self._mask(said), 300)})" if said else ""
        message = f"{self.site.root} answered {status} to {what}{quoted}. {remedy}".strip()
        return ForgeError(message, status if wait is None else 429)


def _remedy(status: int) -> str:
    if status < 400:
        return "It points elsewhere, where the token may not go. Check the address."
    return "Try again later." if status >= 500 else _REMEDIES.get(status, "")


def _last_page(response: httpx2.Response) -> int:
    """Zero if the forge does not say."""
    found = re.search(r"[?&]page=([0-9]{1,12})", response.links.get("last", {}).get("url", ""))
    return int(found[1]) if found else 0


def _words(reason: Any) -> str:
    """A forge gives its reason as a text, a list, a code with a field, or a list for each field."""
    if isinstance(reason, list):
        return "; ".join(filter(None, map(_words, reason)))
    if not isinstance(reason, dict):
        return str(reason or "")
    if "message" in reason or "code" in reason:
        return string(reason, "message") or f"{string(reason, 'field')} {string(reason, 'code')}".strip()
    return "; ".join(f"{field} {_words(faults)}" for field, faults in reason.items())


def _rate_limit(response: httpx2.Response, attempt: int) -> float | None:
    """The seconds to wait, if the answer says that a rate limit is met."""
    headers, status, guess = response.headers, response.status_code, 30 * 2.0**attempt
    if status == 422 and "was submitted too quickly" in response.text[:2000]:  # GitHub's limit on new content.
        return guess
    if status not in (403, 429, 503):
        return None
    if (asked := asked_wait(headers)) is not None:
        return asked
    for lead in ("x-ratelimit", "ratelimit"):
        if headers.get(f"{lead}-remaining") == "0" and re.fullmatch("[0-9]{1,12}", headers.get(f"{lead}-reset", "")):
            return max(0, int(headers[f"{lead}-reset"]) - time.time()) + 1
    return guess if status == 429 or re.search("rate limit|abuse detection", response.text[:2000]) else None
