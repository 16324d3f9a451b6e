"""JavaScript and TypeScript, with npm, yarn or pnpm."""

import json
import re
from collections.abc import Callable, Sequence

from .base import Ecosystem, Keys, Reach, Tasks, words
from .project import Project
from .setups import Found, NewNeeds, Request, Setup, ShippedImage, Step, Toolchain
from .versions import NUMBER, asked_version

_MAJORS = (18, 22, 24, 20, 26, 16, 14, 12, 25, 23, 21, 19)
"""In the order in which they are preferred. The image has at least the first."""
_PLACES = r"(?:(?:packages/|apps/)?[^/]+/)?"
_LOCKS = r"(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|yarn\.lock)"
_NAMED = {"fermium": 14, "gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}


def _detect(project: Project, request: Request) -> Setup | None:
    package = project.json("package.json")
    if not package:
        return None
    version = _version(project)
    toolchains = [f"nodejs={version}"] if version else []
    tool, setup, why = "npm", "npm install --include=dev --no-package-lock", "package.json"
    if lock := next(filter(project.has, ("npm-shrinkwrap.json", "package-lock.json")), None):
        setup, why = "npm ci --include=dev", lock
    else:
        for name, lock, usual in (("pnpm", "pnpm-lock.yaml", "9"), ("yarn", "yarn.lock", "1")):
            if project.has(lock):
                # Later versions of yarn are started by version 1, from a file in the project.
                pinned = re.match(rf"(?!yarn@[2-9]){name}@([\d.]+)", package["packageManager"].text)
                install = f"npm install --global --force {name}@{pinned[1] if pinned else usual}"
                install += " --prefix /usr/local" if toolchains or "nodejs" in request.toolchains else ""
                tool, setup, why = name, f"{install} && {name} install --frozen-lockfile", lock
    if package["scripts"]["build"].text:
        build = f"{tool} run build"
        return Setup([Step(f"{setup} && {build}")], f"{why}, with its build script", build, toolchains=toolchains)
    return Setup([Step(setup)], why, toolchains=toolchains)


def _version(project: Project) -> str | None:
    """The major one. None if the image's own will do."""
    package = project.json("package.json")
    own = dict.fromkeys((".nvmrc", ".node-version"), rf"(?m)^[ \t]*v?{NUMBER}")
    if asked := asked_version(project, "node|nodejs", own) or package["volta"]["node"].text:
        return major[0] if (major := re.match(r"\d+", asked)) else None
    if named := re.search(rf"(?i)lts/({'|'.join(_NAMED)})", project.text(".nvmrc")):
        return str(_NAMED[named[1].lower()])
    wanted = " ".join(package["engines"]["node"].text.split())
    fitting = [major for major in _MAJORS if any(_allows(one, major) for one in wanted.split("||"))]
    return str(fitting[0]) if fitting and fitting[0] != _MAJORS[0] else None


def _allows(versions: str, major: int) -> bool:
    """One of npm's ranges, read by its major versions alone."""
    for sign, number, rest in re.findall(r"([<>]=?|\s-\s|) ?[=^~v]{0,3}(\d{1,3})([.\w*]*)", versions):
        low, sign = int(number), sign.strip() or (">=" if " - " in versions else "")
        within_it = sign != "<" or bool(rest.strip(".0x*"))
        if not {"": major == low, ">": major >= low, "<": major < low + within_it, "-": major <= low}[sign[:1]]:
            return False
    return True


def _find_check(project: Project) -> Found | None:
    script = project.json("package.json")["scripts"]["test"].text
    return Found("npm test", "package.json") if script and "no test specified" not in script else None


def _new_needs(old: Project, new: Project, request: Request) -> NewNeeds | None:
    """Cargo, Go, Maven and Bundler fail by themselves on a list that is not met. Node runs on whatever is there."""

    def listed(path: str, *keys: str) -> list[str]:
        before, after = old.json(path), new.json(path)
        pairs = ((name, one.text, before[key][name].text) for key in keys for name, one in after[key].entries)
        return [f"{name}@{versions}" for name, versions, was in pairs if versions != was]

    manifests = list(filter(new.has, old.matching(rf"{_PLACES}package\.json")))
    added = {path: lines for path in manifests if (lines := listed(path, "dependencies", "devDependencies"))}
    added |= {path: ["other pins"] for path in old.matching(_PLACES + _LOCKS) if old.read(path) != new.read(path)}
    return NewNeeds(added, [line for path in manifests for line in listed(path, "dependencies")]) if added else None


def _scripts(arguments: Sequence[str], read: Callable[[str], str]) -> Tasks:
    try:
        scripts = dict(json.loads(read("package.json"))["scripts"])
    except (ValueError, KeyError, TypeError, RecursionError):
        scripts = {}
    asked = ["test" if word == "t" else word for word in arguments if not re.match(r"-|run(-script)?$|exec$", word)]
    # The first word may be an option's value, as in `npm --prefix web test`.
    names = [prefix + word for word in asked[:3] for prefix in ("pre", "", "post")]
    programs = [word for word in asked[:1] if word not in scripts]
    return Tasks({name: str(scripts.get(name, "")) for name in names}, programs)


def _package_keys(reach: Reach) -> Keys:
    runners = [(key,) for key in words("jest mocha ava tap c8 nyc")]
    return [*(("scripts", script) for script in sorted(reach.tasks)), *runners]


NODE = Ecosystem(
    name="Node",
    detect=_detect,
    manifests=("package.json",),
    markers=("package.json",),
    toolchains=(Toolchain("nodejs", "node --version"),),
    programs="node|node_modules|npm|npx|yarn|pnpm|jest|vitest|mocha|tsc|eslint",
    find_check=_find_check,
    image=ShippedImage(
        name="node",
        summary="Node.js and npm",
        packages=("nodejs", "npm"),
        programs=("node", "npm", "npx"),
        toolchain="nodejs",
        variables=dict.fromkeys(("NPM_CONFIG_UPDATE_NOTIFIER", "NPM_CONFIG_FUND", "NPM_CONFIG_AUDIT"), "false"),
    ),
    # npm's cache and logs hold the registry's URL, and /tmp is no part of the image.
    setup_variables={"NPM_CONFIG_CACHE": "/tmp/npm-cache"},
    lacks={r"Cannot find (?:module|package) '(@?\w[\w./@-]*)'": "module"},
    new_needs=_new_needs,
    caches=words(".eslintcache .nyc_output/ .parcel-cache/"),
    installed=("node_modules/",),
    tests=words("__tests__/ __fixtures__/ __snapshots__/ __mocks__/ test-*.js *-test.js"),
    runner_files=words(
        """node_modules/ jest.config.* jest.setup.* setuptests.* vitest.config.* vitest.workspace.* vitest.setup.*
        .mocharc* ava.config.* karma.conf.* playwright.config.* cypress.config.* .taprc .nycrc* .c8rc* .npmrc .yarnrc*
        bunfig.toml"""
    ),
    program_files={
        "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
        "tsc": ("tsconfig*.json",),
        "jest": ("babel.config.*", ".babelrc*"),
        "vitest": ("vite.config.*",),
    },
    shared_files={"package.json": _package_keys},
    interpreters="node|nodejs|deno|tsx|ts-node",
    launchers={"npx": ""},
    search_path="NODE_PATH",
    task_runners=dict.fromkeys(("npm", "yarn", "pnpm", "bun"), _scripts),
    dependency_files=words("package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml"),
    build_files=words(
        "binding.gyp tsconfig*.json webpack.config.* vite.config.* rollup.config.* babel.config.* .babelrc*"
    ),
    compiled=("*.ts", "*.tsx"),
    builders=words("tsc tsx ts-node jest vitest deno bun"),
    interpreted=words("*.js *.jsx *.mjs *.cjs *.vue *.svelte"),
)
