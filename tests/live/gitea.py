"""A real Gitea on loopback, with an administrator and an outsider."""

import re
import subprocess
from contextlib import closing, contextmanager

import httpx2

from loopbox.base.deadline import Deadline
from loopbox.base.folders import locked
from tests.live.servers import free_port, serving
from tests.live.supplies import CACHE, install
from tests.support.cli import wait_until
from tests.support.repos import git, make_repo, write_files

SETTINGS = """I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 7
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""


class Gitea:
    def __init__(self, folder, root, tokens):
        self.folder, self.root, self.tokens = folder, root, tokens
        self.http = httpx2.Client(base_url=f"{root}/api/v1", trust_env=False, timeout=60)

    def close(self):
        self.http.close()

    def env(self, user="admin"):
        return {"GITEA_URL": self.root, "GITEA_TOKEN": self.tokens[user]}

    def attempt(self, method, path, user="admin", **body):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        return self.http.request(method, path, json=body or None, headers=headers)

    def ask(self, method, path, user="admin", **body):
        answer = self.attempt(method, path, user, **body)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def make(self, path, files, **fields):
        owner, name = path.split("/")
        self.ask("POST", f"/orgs/{owner}/repos", name=name, default_branch="main", **fields)
        git(make_repo(self.folder / "clones" / path, files), "push", "-q", self.url(path), "main")
        wait_until(lambda: not self.ask("GET", f"/repos/{path}")["empty"])

    def url(self, path):
        return f"{self.root}/{path}.git".replace("://", f"://admin:{self.tokens['admin']}@")

    def commit(self, path, files, branch="main", onto=None):
        clone = self.folder / "clones" / path
        git(clone, "fetch", "-q", self.url(path), onto or branch)
        git(clone, "checkout", "-q", "--detach", "FETCH_HEAD")
        git(write_files(clone, files), "add", "-A")
        git(clone, "commit", "-qm", "Theirs")
        git(clone, "push", "-q", self.url(path), f"HEAD:refs/heads/{branch}")

    def git(self, path, *args):
        return git(self.folder / "data/gitea-repositories" / f"{path}.git", *args).strip()

    def pulls(self, path):
        return self.ask("GET", f"/repos/{path}/pulls?state=all")


@contextmanager
def gitea(folder):
    with locked(CACHE / "lock", Deadline(600)):
        install("gitea")
    port, settings = free_port(), folder / "app.ini"
    settings.write_text(SETTINGS.format(folder=folder, port=port))
    program, root = [CACHE / "gitea/bin/gitea", "--config", settings], f"http://127.0.0.1:{port}"

    def run(*words):
        return subprocess.run([*program, *words], capture_output=True, text=True, check=True).stdout

    def token(name, *flags):
        login = ["--username", name, "--password", "of-no-use-elsewhere", "--email", f"{name}@example.invalid"]
        run("admin", "user", "create", *login, "--must-change-password=false", *flags)
        said = run("admin", "user", "generate-access-token", "--username", name, "--scopes", "all", "--raw")
        return re.search(r"(?m)^[0-9a-f]{40}$", said)[0]  # On a busy machine it also logs slow queries there.

    run("migrate")
    tokens = {"admin": token("admin", "--admin"), "outsider": token("outsider")}
    with serving(folder, [*program, "web"], f"{root}/api/healthz"), closing(Gitea(folder, root, tokens)) as forge:
        yield forge
