"""Which services a run gets: those that its job names and, under `auto`, the shipped ones that the project declares.

Of a project's file, only a service's name, its image's name and version, and its login are read.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line, some
from loopbox.images.docker import api_of, inspect
from loopbox.images.ecosystems.project import MOST_FILES, Parsed, Project, at_most
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import resolve_image
from loopbox.images.services import with_shipped
from loopbox.images.setup import Installed, Installer
from loopbox.sandbox.policy import Service
from loopbox.settings import documents
from loopbox.settings.services import KINDS, NAME, ServiceSetting
from loopbox.settings.values import is_image_name

_FILES = r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml", r"(docker-)?compose([.-][\w.-]+)?\.ya?ml"
_IMAGE = re.compile(
    rf"(?:[\w.-]+\.\w+/(?:docker/)?)?(?:library/)?({'|'.join(KINDS)})(?:[:@](\d{{1,2}}\b(?:\.\d\b)?)?.*)?"
)
_LOGIN = re.compile(r"POSTGRES_(USER|PASSWORD|DB)|MYSQL_(USER|(ROOT_)?PASSWORD|DATABASE)")
MOST_ALIASES = 50
MOST_PORTS = 50
"""Of all services together. Each takes threads in both relays."""


@dataclass(frozen=True)
class Wanted:
    setting: ServiceSetting
    aliases: tuple[str, ...] = ()
    """The host names that the project's files give it."""


def declared(project: Project, given: Sequence[ServiceSetting]) -> tuple[list[Wanted], str]:
    """The user's services and then the project's, and what to tell the user of the latter."""
    wanted = {one.host: Wanted(one) for one in given}
    replaced = {one.host for one in given if one.image}
    first: dict[str, tuple[str, dict[str, str]]] = {}
    others, unread = list[str](), list[str]()
    for path, name, service in _entries(project, unread):
        image, login = _defaults(service.text or service["image"].text), _login(service)
        if name in replaced or not image:
            continue
        known = _IMAGE.fullmatch(image)
        first_path, first_login = first.setdefault(known[1], (path, login)) if known else ("", {})
        # Only one server of a kind can have its port. Other entries of that kind become its aliases, unless the same
        # file gives them another login.
        if not known or (path == first_path and login != first_login):
            if name not in wanted:
                others.append(f"{one_line(name, 40)} ({one_line(image, 60)})")
            continue
        kind, version = known[1], known[2] and (known[2] if known[1] == "mysql" else known[2].partition(".")[0])
        one = wanted.setdefault(kind, Wanted(ServiceSetting(name=f"{kind}:{version}" if version else kind, env=login)))
        if name not in (*wanted, *one.aliases) and re.fullmatch(NAME, name, re.ASCII):
            aliases = at_most(MOST_ALIASES, f"names for its {kind} service", (*one.aliases, name))
            wanted[kind] = replace(one, aliases=aliases)
    found = [f"{wanted[kind].setting.name}, from {one_line(path)}" for kind, (path, _) in first.items()]
    said = [f"Services: {'; '.join(found)}."] if found else []
    said += [f"Not started (see `service`): {some(list(dict.fromkeys(others)), 10)}."] if others else []
    said += [f"No services could be read from {some(unread)}."] if unread else []
    return list(wanted.values()), " ".join(said)


def _entries(project: Project, unread: list[str]) -> Iterator[tuple[str, str, Parsed]]:
    """Each service with its file and its name. Workflows come first, since their services are meant for tests."""
    paths = [path for pattern in _FILES for path in project.matching(pattern)]
    for path in at_most(MOST_FILES, "workflows and Compose files", paths):
        try:
            text = re.sub(r"(?<=\s)!(reset|override)\b", "", project.text(path))  # Compose's own tags
            top = Parsed(documents.parse(text, path, "file") if "services" in text else None)
        except InputError:  # The tests may need nothing from it.
            unread.append(path)
            continue
        for holder in (top, *(job for _, job in top["jobs"].entries)):
            yield from ((path, str(name), service) for name, service in holder["services"].entries)


def _defaults(text: str) -> str:
    """`${NAME:-default}` gives its default. No variable of the host is read."""
    return re.sub(r"\$\{\w+:?-([^}]*)\}", r"\1", text[:200])


def _login(service: Parsed) -> dict[str, str]:
    pairs = [(name, value.text) for key in ("env", "environment") for name, value in service[key].entries]
    pairs += [item.partition("=")[::2] for item in service["environment"].texts]
    values = {str(name): _defaults(value) for name, value in pairs}
    return {n: encodable(v) for n, v in values.items() if _LOGIN.fullmatch(n) and v.isprintable() and "$" not in v}


def with_services(installer: Installer, state: Installed, wanted: Sequence[Wanted]) -> Installed:
    def image(name: str) -> str:
        return resolve_image(installer.engine, name, installer.deadline, installer.progress)

    if wanted and not api_of(installer.engine):
        raise InputError(f"The {installer.engine.name} engine cannot start a service. Use --engine docker.")
    for one in wanted:
        setting = one.setting
        names = (setting.host, *one.aliases)
        service = Service(names, "", setting.ports, setting.command, setting.env, setting.ready, setting.memory)
        if setting.shipped:
            state = with_shipped(installer, state, *setting.shipped, service)
            continue
        if not (setting.image and is_image_name(setting.image)):
            raise InputError(f"The service {setting.name} needs an image's name. Build it with `docker build` first.")
        reference = image(setting.image)
        exposed = (inspect(installer.api, reference, installer.deadline) or {})["Config"].get("ExposedPorts") or ()
        if not (ports := setting.ports or [int(port[:-4]) for port in exposed if re.fullmatch(r"\d+/tcp", port)]):
            raise InputError(f"The image of the service {setting.name} exposes no port. Give its `ports`.")
        state = replace(state, services=(*state.services, replace(service, image=reference, ports=tuple(ports))))
    taken = [port for service in state.services for port in service.ports]
    if len(taken) > MOST_PORTS:
        raise InputError(f"The services have over {MOST_PORTS} ports. Name those that the tests need in `ports`.")
    if twice := sorted({port for port in taken if taken.count(port) > 1}):
        raise InputError(
            f"Two services want port {twice[0]}, and all answer on localhost. Move one with its `command`."
        )
    return replace(state, policy=replace(state.policy, relay_image=image(DEFAULT))) if wanted else state
