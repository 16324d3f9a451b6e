"""Who uses a file of the baseline: the product, or only its tests. It goes by the names that files mention."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from .filetypes import is_code, language_of

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from|import|use|using|#include)\b.*|\b(?:require\w*|import|from)[ (]+['\"].*")


def module_of(path: str) -> str:
    """The word by which it is imported."""
    folder, name = posixpath.split(path)
    return posixpath.basename(folder) if name.startswith(("__init__.", "index.")) else name.partition(".")[0]


def _imported(source: bytes) -> set[str]:
    return set(re.findall(r"[\w-]+", b" ".join(_IMPORT.findall(source)).decode(errors="replace")))


class References:
    def __init__(
        self, paths: Collection[str], read: Callable[[str], bytes | None], tests: Callable[[str], bool]
    ) -> None:
        """`tests` says of a file whether it belongs to the checks. Files are read only when a question needs them."""
        self._paths, self._read, self._is_test = paths, read, tests

    @cached_property
    def _code(self) -> list[str]:
        return sorted(filter(is_code, self._paths))

    @cached_property
    def _tests(self) -> dict[str, bytes]:
        return {path: self._read(path) or b"" for path in self._code if self._is_test(path)}

    def _product(self, but: str) -> Iterator[tuple[str, bytes]]:
        return ((path, self._read(path) or b"") for path in self._code if path != but and path not in self._tests)

    def product_imports(self, path: str, *words: str) -> bool:
        """Whether product code imports it, by its own name and these too."""
        wanted = {module_of(path), *words}
        quick = module_of(path).encode(errors="replace")
        return any(quick in source and wanted <= _imported(source) for _, source in self._product(path))

    def product_names(self, path: str) -> bool:
        return self._mention(self._product(path), self._names(path))

    def tests_name(self, path: str) -> bool:
        return self._mention(self._tests.items(), self._names(path))

    def is_case_data(self, path: str) -> bool:
        """Only tests read it, and they hold code against it. A test that looks at nothing else is about the file."""
        return self._used_on_code(self._names(path), path) and not self.product_names(path)

    def are_assertion_helpers(self, names: Collection[str], path: str) -> bool:
        """Only tests call these functions of `path`, and they hold other code against them."""
        called = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(names)))})\b")
        if not self._used_on_code(called, path):
            return False
        return not self._mention(self._product(path), re.compile(rf"{called.pattern}\("))

    def _names(self, path: str) -> re.Pattern[str]:
        """Its own name, and its folder's if that holds only data."""
        folder, name = posixpath.split(path)
        names = [rf"(?<![\w.-]){re.escape(name)}(?![\w-])"]
        if folder and not any(code.startswith(f"{folder}/") for code in self._code):
            names.append(rf"""(?:^|['"/ ]){re.escape(posixpath.basename(folder))}(?:/?(?:['"]|\Z)|/[^/\s]*[*{{$%])""")
        return re.compile("|".join(names))

    @staticmethod
    def _mention(files: Iterable[tuple[str, bytes]], names: re.Pattern[str]) -> bool:
        return any(names.search(source.decode(errors="replace")) for _, source in files)

    def _used_on_code(self, names: re.Pattern[str], path: str) -> bool:
        for test, source in self._tests.items():
            if not self._mention([(test, source)], names):
                continue
            language = language_of(test)
            used = language.imports_beside(source, lambda word: bool(names.search(word))) if language else None
            words = _imported(source) if used is None else set(used)
            if posixpath.basename(test) == "conftest.py":  # Its fixtures serve tests that are elsewhere.
                words.update(*map(_imported, self._tests.values()))
            if is_code(path):  # A helper may call the code itself.
                words |= _imported(self._read(path) or b"")
            if any(module_of(code) in words for code in self._code if code != path and code not in self._tests):
                return True
        return False
