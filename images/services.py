"""The services that come with loopbox: real servers from conda-forge, run on the default image.

Each is fetched once, with its empty database made ahead. A start then only copies that into memory.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote

from loopbox.sandbox.policy import Service

from .ecosystems.setups import TOOLS, Step, Way
from .recipe import DEFAULT
from .resolve import resolve_image
from .setup import Installed, Installer
from .toolchains import fetch_package

_NOBODY = "65534:65534"
_AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
_Env = Mapping[str, str]


@dataclass(frozen=True)
class ShippedServer:
    package: str
    port: int
    clients: str
    """The programs that boxes get."""
    prepare: str
    """Shell code that fills /tmp/data, as an unprivileged user."""
    start: Callable[[_Env], str]
    """Shell code that runs the server. It, `ready` and `variables` take the variables of its official image."""
    ready: Callable[[_Env], str | None]
    variables: Callable[[_Env], dict[str, str]]
    """What boxes get, such as DATABASE_URL."""


def _postgres_login(env: _Env) -> tuple[str, str, str]:
    user = env.get("POSTGRES_USER") or "postgres"
    return user, env.get("POSTGRES_PASSWORD") or "postgres", env.get("POSTGRES_DB") or user


def _postgres_ready(env: _Env) -> str:
    user, _, database = _postgres_login(env)
    more = [f"createuser -s -- {shlex.quote(user)}"] * (user != "postgres")
    more += [f"createdb -- {shlex.quote(database)}"] * (database != "postgres")
    return " && ".join(["export PGHOST=127.0.0.1 PGUSER=postgres", "pg_isready -q", *more])


def _postgres_variables(env: _Env) -> dict[str, str]:
    user, password, database = _postgres_login(env)
    return {
        "DATABASE_URL": _url("postgresql", user, password, "localhost:5432", database),
        "PGHOST": "localhost",
        "PGPORT": "5432",
        "PGUSER": user,
        "PGPASSWORD": password,
        "PGDATABASE": database,
    }


def _mysql_login(env: _Env) -> tuple[str, str, str]:
    user = env.get("MYSQL_USER") or "root"
    password = env.get("MYSQL_ROOT_PASSWORD" if user == "root" else "MYSQL_PASSWORD", "")
    return user, password, env.get("MYSQL_DATABASE") or "test"


def _mysql_start(env: _Env) -> str:
    def text(value: str) -> str:
        return "'" + " ".join(value.splitlines()).replace("\\", "\\\\").replace("'", "''") + "'"

    user, password, database = _mysql_login(env)
    lines = [f"CREATE DATABASE IF NOT EXISTS `{' '.join(database.splitlines()).replace('`', '``')}`;"]
    for name, secret in {"root": env.get("MYSQL_ROOT_PASSWORD", ""), user: password}.items():
        lines += [f"CREATE USER {text(name)}@'%' IDENTIFIED BY {text(secret)};"]
        lines += [f"GRANT ALL ON *.* TO {text(name)}@'%' WITH GRANT OPTION;"]
    script = shlex.quote("\n".join(lines))
    return (
        f"printf '%s\\n' {script} >/tmp/init.sql && exec {_MYSQLD} --init-file=/tmp/init.sql --socket=/tmp/mysql.sock "
        "--skip-name-resolve --bind-address=127.0.0.1 --performance-schema=OFF --loose-mysqlx=OFF --skip-log-bin"
    )


def _mysql_variables(env: _Env) -> dict[str, str]:
    user, password, database = _mysql_login(env)
    # To a client, `localhost` means a socket.
    url = _url("mysql", user, password, "127.0.0.1:3306", database)
    names = {"HOST": "127.0.0.1", "TCP_PORT": "3306", "USER": user, "PWD": password, "DATABASE": database}
    return {"DATABASE_URL": url, **{f"MYSQL_{name}": value for name, value in names.items()}}


def _url(scheme: str, user: str, password: str, address: str, database: str) -> str:
    user, password, database = (quote(part, safe="") for part in (user, password, database))
    return f"{scheme}://{user}{':' * bool(password)}{password}@{address}/{database}"


_MYSQLD = "mysqld --no-defaults --datadir=/tmp/data --loose-innodb-redo-log-capacity=16M"
SHIPPED = {
    "postgres": ShippedServer(
        "postgresql",
        5432,
        "psql createdb createuser dropdb pg_config pg_dump pg_isready pg_restore",
        "initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 --locale=C.UTF-8 /tmp/data",
        lambda env: "chmod 700 /tmp/data && exec postgres -D /tmp/data -h 127.0.0.1 -k /tmp -F -c max_wal_size=128MB",
        _postgres_ready,
        _postgres_variables,
    ),
    "redis": ShippedServer(
        "redis-server",
        6379,
        "redis-cli",
        "mkdir /tmp/data",
        lambda env: "exec redis-server --bind 127.0.0.1 --dir /tmp/data --save ''",
        lambda env: None,
        lambda env: {"REDIS_URL": "redis://localhost:6379/0", "REDIS_HOST": "localhost", "REDIS_PORT": "6379"},
    ),
    "mysql": ShippedServer(
        "mysql",
        3306,
        "mysql mysqladmin mysqldump",
        f"{_MYSQLD} --initialize-insecure",
        _mysql_start,
        lambda env: "mysql --no-defaults --socket=/tmp/mysql.sock --user=root --execute='SELECT 1'",
        _mysql_variables,
    ),
}


def with_shipped(installer: Installer, state: Installed, kind: str, version: str, wanted: Service) -> Installed:
    """Adds a shipped server. Of `wanted`, only the names, the variables and the memory count."""
    shipped, place = SHIPPED[kind], f"{TOOLS}/{kind}"
    server = fetch_package(installer, state, shipped.package, f"={version}" if version else "", f"{place}-server")
    links = f"for name in {shipped.clients}; do ln -s {place}-server/bin/$name {place}/bin; done"
    command = (
        f"chmod 1777 /tmp && {_AS_NOBODY} {shipped.prepare} && mkdir {place}/bin && {links} && "
        f"cp -r /tmp/data {place} && chmod -R a+rX {place}"
    )
    step = Step(
        command, {}, [Way("offline")], saves_image=False, creates=place, trusted=True, doing=f"Preparing {kind}"
    )
    made = installer.run(server, step)
    path = f"export PATH={place}-server/bin:$PATH"
    service = replace(
        wanted,
        image=resolve_image(installer.engine, DEFAULT, installer.deadline, installer.progress),
        ports=(shipped.port,),
        command=("sh", "-c", f"{path} && cp -r {place}/data /tmp && {shipped.start(wanted.env)}"),
        env={},
        ready=(ready := shipped.ready(wanted.env)) and f"{path} && {ready}",
        volumes=made.policy.volumes,
        user=_NOBODY,
    )
    policy = state.policy
    return replace(
        state,
        policy=replace(policy, volumes=(*policy.volumes, *made.policy.volumes), path=(*policy.path, f"{place}/bin")),
        variables={**shipped.variables(wanted.env), **state.variables},
        services=(*state.services, service),
        fresh=state.fresh or made.fresh,
    )
