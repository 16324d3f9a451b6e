"""The one rule for settings that are not the user's own."""

import pytest

from loopbox.base.errors import InputError
from loopbox.settings.job import SETTINGS, having
from loopbox.settings.traits import Setting, Trait
from loopbox.settings.trust import reaches, require_consent, tightened

REACHING = {
    "on_green": "make deploy",
    "hooks": {"stop": "./no"},
    "base_url": "http://127.0.0.1:1/v1",
    "extra_headers": {"X-Key": "1"},
    "extra_body": {"seed": 1, "model": "dearer"},
    "secret": ["HOME"],
    "host_settings": True,
    "network": "open",
    "allow_host": ["example.invalid"],
    "setup": ["pip install a"],
    "toolchain": ["anything"],
    "service": [{"name": "queue", "image": "anything", "ready": "true"}],
    "include": [".env"],
    "accept": "old-failures",
    "unprotect": ["tests/"],
    "image": "./Dockerfile",
    "user": "root",
    "writable_root": True,
    "engine": "bubblewrap",
    "runtime": "runc",
    "instructions": "/elsewhere/rules.md",
    "checks_file": "/elsewhere/checks.yaml",
    "plan": "/elsewhere/plan.json",
    "mount": ["/elsewhere/tools:/opt/tools"],
    "mcp_config": "/elsewhere/mcp.json",
    "agents": {"mine": {"command": "mine", "packages": ["anything==1"]}},
    "gateway_allow": ["web_search"],
}


def test_whatever_is_not_declared_contained_needs_consent_unless_the_user_set_the_same():
    found = {reach.what.partition(",")[0] for reach in reaches(REACHING, {})}
    assert found == SETTINGS.keys() - {*having(Trait.CONTAINED), "auto"}
    assert reaches(REACHING, REACHING) == []


def test_auto_needs_consent_only_beside_what_would_steer_its_set_up():
    assert reaches({"auto": True}, {}) == []
    assert [reach.what.partition(",")[0] for reach in reaches({"auto": True, "env": {"A": "1"}}, {})] == ["env"]


def test_a_setting_that_declares_no_trait_needs_consent(monkeypatch):
    assert reaches({"max_turns": 3}, {}) == []
    monkeypatch.setitem(SETTINGS, "max_turns", Setting("Forgetful."))
    with pytest.raises(InputError) as caught:
        require_consent("The file", reaches({"max_turns": 3}, {}), "Add --trust.")
    assert caught.value.setting == "trust"


def test_harmless_values_need_none():
    assert reaches({"extra_body": {"temperature": 0, "enable_thinking": False}}, {}) == []
    assert reaches({"image": "node", "setup": "auto", "network": "none", "plan": [], "check": "make"}, {}) == []


def test_a_file_may_name_what_came_with_it_but_not_through_a_link(tmp_path):
    folder = tmp_path / "batch"
    folder.mkdir()
    (folder / "link.md").symlink_to(tmp_path / "private.md")
    assert reaches({"instructions": folder / "rules.md"}, {}, folder) == []
    assert [reach.what for reach in reaches({"instructions": folder / "link.md"}, {}, folder)] == ["instructions"]


@pytest.mark.parametrize(
    ("name", "users", "files", "held"),
    [
        ("max_cost", 1, 5, 1),
        ("max_cost", 5, 1, 1),
        ("max_cost", 1, None, 1),
        ("min_free_disk", 9, 1, 9),
        ("gate", "all", "off", "all"),
        ("read_only", True, False, True),
        ("protect", ["a"], ["b", "!a"], ("b", "!a", "a")),
    ],
)
def test_a_file_only_tightens(name, users, files, held):
    assert tightened({name: files}, {name: users}) == {name: held}


def test_a_file_sets_no_price_under_the_users_cap():
    free = {"prices": {"input": 0, "output": 0}}
    assert (tightened(free, {"max_cost": 1}), tightened(free, {})) == ({}, free)
