"""Boxes with other languages' real test runners: Debian's packages in an image, and conda-forge's in volumes."""

import tempfile
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.images.ecosystems.setups import Step
from loopbox.images.resolve import resolve_image
from loopbox.images.setup import Installed, Installer
from loopbox.images.toolchains import parse_toolchains, with_toolchains
from loopbox.sandbox.policy import Egress, Policy

SCRIPTS = "nodejs npm jest mocha ruby ruby-rspec ruby-minitest ruby-bundler rake"
JVM = (
    "default-jdk-headless gradle maven junit4 libsurefire-java libmaven-compiler-plugin-java "
    "libmaven-resources-plugin-java"
)


def policy_with(engine, *, image="python", debian="", toolchains=()):
    """What is installed stays in the tests' cache."""
    default = resolve_image(engine, "python", Deadline(), print)
    state = Installed(Policy(resolve_image(engine, image, Deadline(), print), "languages-test"), None, pristine=True)
    with tempfile.TemporaryDirectory() as scratch:
        network = Egress(any_public=True, relay_image=default)
        installer = Installer(engine, lambda: network, Path(scratch), Deadline(), print, print, host_settings=True)
        if debian:
            command = f"apt-get update -qq && apt-get install -qq --no-install-recommends {debian}"
            command = f"mkdir -p /usr/share/man/man1 && {command}" if "jdk" in debian else command
            state = installer.run(state, Step(command, {}))
        return with_toolchains(installer, state, parse_toolchains(toolchains)).for_boxes
