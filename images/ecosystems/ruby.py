"""Ruby, with Bundler and Rake."""

import re

from .base import Ecosystem
from .project import Project
from .setups import TOOLS, Found, Request, Setup, Step, Toolchain, Way
from .versions import NUMBER, asked_version, toolchain

_GEMS = f"{TOOLS}/gems"
# conda-forge's Ruby builds extensions with the compilers that it was built with.
_COMPILERS = """\
mkdir -p /tmp/compilers && export PATH="$PATH:/tmp/compilers"
for tool in cc gcc c++ g++ ar ld; do ln -s "/usr/bin/$tool" "/tmp/compilers/$(uname -m)-conda-linux-gnu-$tool"; done"""


def _detect(project: Project, request: Request) -> Setup | None:
    if not (project.has("Gemfile") or _find_check(project)):
        return None
    # Bundler refuses any other version than the one that a Gemfile names.
    pinned = re.search(rf"""(?m)^ruby ["']{NUMBER}["']""", project.text("Gemfile"))
    own = {".ruby-version": NUMBER, "Gemfile": rf"""(?m)^ruby ["']~> *{NUMBER}\.\d+["']"""}
    tools = [toolchain("ruby", pinned[1], 3) if pinned else toolchain("ruby", asked_version(project, "ruby", own), 2)]
    if not project.has("Gemfile"):
        return Setup([], "Ruby's own gems", toolchains=tools)
    way = Way("online", before=_COMPILERS, after=f"chmod -R a+rX {_GEMS}")
    install = Step("bundle install", None, [way], saves_image=False, creates=_GEMS, doing="Installing the gems")
    return Setup(
        [install], "Gemfile.lock" if project.has("Gemfile.lock") else "Gemfile", image="build", toolchains=tools
    )


def _find_check(project: Project) -> Found | None:
    """Rake's default task often runs a linter too."""
    lead = "bundle exec " if project.has("Gemfile") else ""
    lists = "".join(map(project.text, project.matching(r"Gemfile(\.lock)?|[^/]*\.gemspec")))
    if lead and "rspec" in lists and project.matching(r"spec/.*_spec\.rb"):
        return Found(f"{lead}rspec", "spec/")
    if project.has("Rakefile") and project.matching(r"(test|spec)/.*\.rb"):
        return Found(f"{lead}rake" + " test" * project.has("test"), "Rakefile")
    return None


RUBY = Ecosystem(
    name="Ruby",
    detect=_detect,
    manifests=("a Gemfile",),
    markers=("Gemfile", "Rakefile"),
    serves_another=lambda project: not _find_check(project),  # as for a web site, or an app's release scripts
    programs="ruby|bundle|rake|rspec|rails",
    find_check=_find_check,
    toolchains=(Toolchain("ruby", "ruby --version", variables={"BUNDLE_PATH": _GEMS}),),
    lacks={r"cannot load such file -- (\w[\w/-]*)": "module"},
    tests=("*_spec.rb",),
    runner_files=(".rspec",),
    program_files={"rake": ("Rakefile",)},
    interpreters=r"ruby[\d.]*",
    launchers={"bundle exec": ""},
    dependency_files=("Gemfile", "*.gemspec"),
    build_files=("Rakefile",),
    interpreted=("*.rb",),
)
