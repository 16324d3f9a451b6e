"""The packages that a patch adds to the dependency lists, and boxes that have them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.base.text import some
from loopbox.checks.boxes import OpenBox
from loopbox.checks.filetypes import is_code, is_prose
from loopbox.checks.globs import Globs
from loopbox.images.auto import new_needs
from loopbox.images.ecosystems import gathered
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import NewNeeds, Request
from loopbox.images.setup import Installed, Installer
from loopbox.images.toolchains import parse_toolchains, with_toolchains
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.patch import Patch


class PatchDependencies:
    def __init__(
        self,
        installer: Installer,
        installed: Installed,
        project: Project,
        request: Request,
        boxes: Callable[[Policy], OpenBox],
        set_up: bool,
    ) -> None:
        self._installer, self._installed, self._boxes = installer, installed, boxes
        self._project, self._request, self._set_up = project, request, set_up
        self._lists = Globs(("*.lock", *gathered(lambda ecosystem: ecosystem.dependency_files)))
        self._last: tuple[str, Sequence[NewNeeds]] = ("", ())

    def needs(self, patch: Patch) -> Sequence[NewNeeds]:
        """None if a list cannot be read: the patch is then checked with what set-up installed."""
        if self._last[0] != patch.digest:
            self._last = patch.digest, ()
            with suppress(InputError, SetupError):
                # One list can include another, under any name.
                if any(path in self._lists or not (is_code(path) or is_prose(path)) for path in patch.paths):
                    patched = Project.of(self._installed.baseline, patch)
                    self._last = patch.digest, new_needs(self._project, patched, self._request)
        return self._last[1]

    def never_installed(self, patch: Patch) -> Sequence[str]:
        """The changed lists of the languages whose lists are not read."""
        lists = Globs(gathered(lambda ecosystem: () if ecosystem.new_needs else ecosystem.dependency_files))
        return [path for path in patch.paths if self._set_up and path in lists]

    def voids_a_pass(self, patch: Patch) -> bool:
        """Whether checks on set-up's packages say nothing of it: its code asks for others, or it has no code."""
        needs = self.needs(patch) if self._set_up else ()
        lists = {path for one in needs for path in one.added}
        only_lists = all(path in self._lists or path in lists or is_prose(path) for path in patch.paths)
        return any(one.required or only_lists for one in needs)

    def boxes(self, patch: Patch, deadline: Deadline) -> OpenBox:
        """Raises SetupError if the packages cannot be had. No box that has a network gets any file of the patch."""
        installer, state = replace(self._installer, deadline=deadline), self._installed
        for needs in self.needs(patch):
            if not needs.step:
                continue
            if needs.refused:
                raise SetupError(f"Only wheels from the package index can be added, and not {some(needs.refused)}.")
            try:
                state = installer.run(with_toolchains(installer, state, parse_toolchains(needs.toolchains)), needs.step)
            except InputError as error:
                raise SetupError(str(error)) from error
        return self._boxes(state.for_boxes)
