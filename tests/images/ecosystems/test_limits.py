"""Up to a limit, `--auto` leaves nothing out. Past it, it refuses."""

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.images.auto import MOST_PARTS, choose_setup, find_checks
from loopbox.images.ecosystems import project as projects
from loopbox.images.ecosystems.project import MOST_FILES, MOST_TEXT_BYTES, Project
from loopbox.images.ecosystems.python.needs import MOST_DEPTH
from loopbox.images.ecosystems.setups import Request
from loopbox.runner.services import MOST_ALIASES, declared
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.images.ecosystems.made_up import PACKAGE, choose, installs, project_of
from tests.support.repos import write_files

BLANKS = " " * 10**6


def recorded(tmp_path, files):
    tree = write_files(tmp_path / "tree", files)
    return Project.of(Baseline.record(Source(str(tree)), tmp_path / "git", Deadline())[0])


def test_a_large_wheel_is_given_whole_and_a_large_lock_is_refused(tmp_path):
    large, wheel = "#" * (MOST_TEXT_BYTES + 1), "wheels/x-1-py3-none-any.whl"
    project = recorded(tmp_path, {"requirements.txt": wheel, wheel: large, "old/uv.lock": large, "old/setup.py": ""})
    assert len(choose_setup(project, Request()).steps[0].files[wheel]) == len(large)
    with pytest.raises(InputError, match=r"uv\.lock.*32 MB"):
        choose_setup(project.inside("old"), Request())


def test_the_files_that_are_read_have_a_limit_together(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "MOST_BYTES", 10)
    project = recorded(tmp_path, {"a": "12345", "b": "12345", "c": "1"})
    assert [project.text(name) for name in "aba"] == ["12345"] * 3
    with pytest.raises(InputError, match="10 bytes"):
        project.text("c")


def test_every_part_is_checked():
    def parts(count):
        return project_of({f"part{number}/go.mod": "module a" for number in range(count)})

    assert len(find_checks(parts(MOST_PARTS))) == MOST_PARTS
    with pytest.raises(InputError, match=f"over {MOST_PARTS} Go"):
        find_checks(parts(MOST_PARTS + 1))


def test_every_included_list_is_installed():
    def lists(count):
        names = {f"lists/{number}.txt": f"p{number}" for number in range(count - 1)}
        return names | {"requirements.txt": "".join(f"-r {name}\n" for name in names)}

    assert len(choose(lists(MOST_FILES)).steps[0].files) == MOST_FILES
    with pytest.raises(InputError, match="over 1,000 requirements"):
        choose(lists(MOST_FILES + 1))


def test_a_package_of_the_projects_is_found_among_many():
    files = {f"libs/p{number:03}/setup.py": "" for number in range(300)}
    assert installs(choose(files | {"requirements.txt": "p299"}))[1] == "-e ./libs/p299"


@pytest.mark.parametrize("name", ["{}/setup.py", "requirements/{}.txt"])
def test_too_many_python_files_are_refused(name):
    with pytest.raises(InputError, match="over 1,000"):
        choose({name.format(number): "" for number in range(MOST_FILES + 1)})


def test_lists_may_include_one_another_only_so_deep():
    def extras(depth):
        chain = "".join(f'e{number} = ["a[e{number + 1}]"]\n' for number in range(depth))
        table = f'[project.optional-dependencies]\ntest = ["a[e0]"]\n{chain}e{depth} = ["last"]'
        return {"pyproject.toml": PACKAGE + table}

    assert installs(choose(extras(MOST_DEPTH - 2)))[0] == "last"
    with pytest.raises(InputError, match=f"over {MOST_DEPTH} deep"):
        choose(extras(MOST_DEPTH - 1))
    with pytest.raises(InputError, match=f"over {MOST_DEPTH} deep"):
        choose({"requirements.txt": "-r 0", **{str(number): f"-r {number + 1}" for number in range(MOST_DEPTH)}})


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "\n" * 10**6, "setup.py": ""},
        {"requirements.txt": f"x{BLANKS}y"},
        {"setup.cfg": f"[options]\nx{BLANKS}y"},
        {"package.json": "{}", ".nvmrc": "\n" * 10**6},
        {"package.json": f'{{"engines": {{"node": "{BLANKS}"}}}}'},
    ],
    ids=range(5),
)
@pytest.mark.timeout(60)
def test_a_run_of_blanks_hangs_no_pattern(files):
    assert choose(files).steps


def test_the_services_of_a_project():
    def compose(count):
        return project_of({"compose.yaml": "services:\n" + "".join(f"  s{n}: redis\n" for n in range(count))})

    assert len(declared(compose(MOST_ALIASES), [])[0][0].aliases) == MOST_ALIASES
    with pytest.raises(InputError, match=f"over {MOST_ALIASES} names"):
        declared(compose(MOST_ALIASES + 1), [])
    with pytest.raises(InputError, match="over 1,000 workflows"):
        declared(project_of({f"compose.{number}.yml": "" for number in range(MOST_FILES + 1)}), [])
