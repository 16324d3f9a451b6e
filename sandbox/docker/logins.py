"""Registry logins. A credential helper that is missing or fails has none, which only a private image would miss."""

import warnings
from contextlib import suppress
from typing import Any

import docker
from docker.auth import AuthConfig
from docker.credentials import CredentialsNotFound, Store, StoreError

_FAILURES = (StoreError, OSError, ValueError, LookupError, TypeError)


def tolerate_broken_helpers(api: docker.APIClient) -> None:
    vars(api)["_auth_configs"] = _Logins(vars(api)["_auth_configs"])


class _Helper(Store):
    def get(self, server: str | bytes) -> dict[str, str]:
        with suppress(*_FAILURES):
            return dict(super().get(server))  # type: ignore[no-untyped-call]
        raise CredentialsNotFound

    def list(self) -> dict[str, str]:
        with suppress(*_FAILURES):
            return dict(super().list())  # type: ignore[no-untyped-call]
        return {}


class _Logins(AuthConfig):
    def _get_store_instance(self, name: str) -> Store:
        with warnings.catch_warnings(action="ignore"):
            return _Helper(name)

    def get_all_credentials(self) -> dict[str, Any]:
        every = super().get_all_credentials()  # type: ignore[no-untyped-call]
        return {registry: login for registry, login in every.items() if login}
