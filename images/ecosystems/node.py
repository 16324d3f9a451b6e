"""The set-up and build of a project with a package.json."""

import re

from .project import Chosen, Project


def choose_for_node(project: Project) -> Chosen | None:
    package = project.json("package.json")
    if not package:
        return None
    tool, setup, why = "npm", "npm install --include=dev --no-package-lock", "package.json"
    if lock := next(filter(project.has, ("npm-shrinkwrap.json", "package-lock.json")), None):
        setup, why = "npm ci --include=dev", lock
    else:
        for name, lock, version in (("pnpm", "pnpm-lock.yaml", "9"), ("yarn", "yarn.lock", "1")):
            if project.has(lock):
                # Later versions of yarn are started by version 1, from a file in the project.
                pinned = re.match(rf"(?!yarn@[2-9]){name}@([\d.]+)", package["packageManager"].text)
                install = f"npm install --global --force {name}@{pinned[1] if pinned else version}"
                tool, setup, why = name, f"{install} && {name} install --frozen-lockfile", lock
    if package["scripts"]["build"].text:
        return Chosen(f"{setup} && {tool} run build", f"{tool} run build", f"{why}, with its build script", "node")
    return Chosen(setup, None, why, "node")
