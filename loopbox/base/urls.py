"""The login in a URL, which is never stored or shown."""

import re
from urllib.parse import unquote

URL = re.compile(r"(?P<scheme>[a-zA-Z][\w+.-]*)://(?:(?P<login>[^/]*)@)?(?P<host>[^/]*)(?P<path>.*)", re.DOTALL)


def split_login(location: str) -> tuple[str, str]:
    """The login, which may be empty, and the location without it."""
    url = URL.match(location)
    if not url:
        return "", location
    if url["login"]:
        return url["login"], f"{url['scheme']}://{url['host']}{url['path']}"
    login, _, rest = location[url.end("scheme") + 3 :].rpartition("@")
    # A password with a bare slash in it looks like a host and a path, but for its colon, which no port follows.
    return (login, f"{url['scheme']}://{rest}") if re.match(r"[^/\[]*:(?!\d*/)", login) else ("", location)


def without_login(location: str) -> str:
    """An ssh user's name is no secret, and stays."""
    login, bare = split_login(location)
    if login and "ssh" in bare.partition(":")[0]:
        return bare.replace("://", f"://{login.partition(':')[0]}@", 1)
    return bare


def passwords(text: str) -> set[str]:
    """The password of each URL in `text`, or its user where that is a token, as written and decoded."""
    logins = (split_login(f"any://{rest}")[0] for rest in re.findall(r"://(?=(\S*))", text))
    found = {login.partition(":")[2] or login for login in logins}
    return {spelling for secret in found for spelling in (secret, unquote(secret)) if spelling}
