"""The manual against the code."""

import re
from pathlib import Path

import pytest
import yaml

from loopbox.checks.notes import GRAVITY
from loopbox.cli.main import COMMANDS
from loopbox.cli.options import default_text
from loopbox.record.receipt import Checks, Receipt, RunUsage
from loopbox.settings.job import SETTINGS
from loopbox.settings.traits import Trait

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
REFERENCE = ROOT / "docs" / "reference.md"


def row(name):
    setting = SETTINGS[name]
    form = (
        f"--{name.replace('_', '-')} {setting.metavar}".strip()
        if not setting.has(Trait.NO_FLAG) and name != "task"
        else name
    )
    return "| " + " | ".join([f"`{form}`".replace("|", r"\|"), default_text(name), setting.help]) + " |"


def test_the_reference_has_every_setting_command_and_receipt_field():
    text = REFERENCE.read_text()
    assert [row(name) for name in SETTINGS if row(name) not in text] == []
    names = [*COMMANDS, *Receipt.model_fields, *Checks.model_fields, *RunUsage.model_fields, *GRAVITY]
    assert [name for name in names if not re.search(f"`{name}[` ]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
    files = re.findall(r"`((?:agent|images|loopbox|sandbox|tests|workspaces)/[\w/]+\.py)`", text)
    assert [
        name for name in files if page.name in ("architecture.md", "CONTRIBUTING.md") and not (ROOT / name).exists()
    ] == []
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w{15,})`", text) if f"def {name}(" not in tests] == []


def test_the_example_workflow_verifies_the_commit_that_it_reports_on():
    text = (ROOT / "docs/examples/verify.yml").read_text()
    (step,) = yaml.safe_load(text)["jobs"]["verify"]["steps"]
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    verify = action["runs"]["steps"][-1]
    assert set(step["with"]) <= set(action["inputs"]) - {"commit"}
    assert verify["env"][re.search(r'--from "\$(\w+)"', verify["run"])[1]] == "${{ inputs.commit }}"
    assert action["inputs"]["commit"]["default"] == "${{ github.event.pull_request.head.sha }}"
    assert "${{" not in verify["run"], "a pull request's words would become shell code"
    assert re.search(r"^#.*\brewrite\b", text, re.MULTILINE), "a pull request can change the workflow that judges it"


def test_the_help_says_that_shell_init_runs_before_set_up():
    assert "set-up" in SETTINGS["shell_init"].help
