import codecs
import json
import os

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, ValidationError

from loopbox.base.errors import InputError
from loopbox.settings import documents, yaml_reader


@pytest.fixture(params=["libyaml", "pure Python"])
def load(request, tmp_path, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.setattr(yaml_reader, "_LOADER", yaml.SafeLoader)

    def load(text, name="f.yaml"):
        (tmp_path / name).write_text(text)
        return documents.load(tmp_path / name, "test file")

    return load


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "f").write_bytes(f"a: é{line_end}b: €{line_end}".encode(encoding))
    assert documents.read_text(tmp_path / "f", "file") == "a: é\nb: €\n"


def test_what_is_no_text_file(tmp_path):
    (tmp_path / "png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    (tmp_path / "torn").write_bytes(codecs.BOM_UTF16_LE + b"a")
    faults = {
        "gone": "does not exist",
        ".": "is a folder",
        "png": "not a text",
        "torn": "not a text",
        "png/x": "cannot",
    }
    for name, fault in faults.items():
        with pytest.raises(InputError, match=f"^The task file .* {fault}"):
            documents.read_text(tmp_path / name, "task file")


def test_endless_and_silent_files_do_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert documents.read_text(tmp_path / "pipe", "file") == ""
    with pytest.raises(InputError, match=r"larger than 1 MB.*--more"):
        documents.read_text("/dev/zero", "file", max_bytes=1024**2, setting="--more")


def test_yaml_keeps_what_was_typed(load):
    words = ["true", "off", "no", "1.10", "007", "2024-01-02", "1e3", "0x1f", "12:30", "="]
    assert load("\n".join(f"- {word}" for word in words)) == words
    assert load("a:\nb: ~\nc: 'null'\nnull: null\non: !!str null") == {
        "a": None,
        "b": None,
        "c": "null",
        "null": None,
        "on": "null",
    }


def test_yaml_anchors_merges_and_lines(load):
    data = load("---\nbase: &b {x: 1, y: 2}\njobs:\n  - y: 3\n    <<: *b\n\n  - *b\n---\n")
    assert data["jobs"] == [{"x": "1", "y": "3"}, {"x": "1", "y": "2"}]
    assert [documents.line_of(data["jobs"], index) for index in (0, 1)] == [4, 7]


@pytest.mark.parametrize(
    "text", ['{\n\t"a": ["b"]\n}', '# c\na = ["b"]', "# c\na:\n- b", "{a: [b]}"], ids=["JSON", "TOML", "YAML", "flow"]
)
def test_the_format_is_told_from_the_content(load, text):
    assert load(text, "settings") == {"a": ["b"]}


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("f.yaml", "a: 1\nb: 2\na: 3", "line 3: the key `a` is given twice"),
        ("f.json", '{"a": {"b": "}"},\n "b": 1,\n "a": 3}', "line 3: the key `a` is given twice"),
        ("f.toml", "a = 1\na = 2\n", "TOML: .*line 2"),
        ("f.json", '{"a": 1,\n}', "JSON: line [12]"),
        ("f.yaml", "a:\n\tb: 1", "line 2: .*not tabs"),
        ("f.yaml", "a: 1\nb: 'open\n", "from line 2"),
        ("f.yaml", "a: 1\nb: \x07", "line 2"),
        ("f.yaml", "a: 1\n---\nb: 2", "line 3: a second document"),
        ("f.yaml", "a: !!python/object/apply:os.getcwd []", "as a tag"),
        ("f.yaml", "cmd: ! grep bad", "`!` as a tag. Put the value in quotes"),
        ("f.yaml", "a: &a [*a]", "no finished anchor"),
        ("f.yaml", "a: {{ name }}", "a key should be text"),
        ("f.yaml", "```yaml\na: 1\n```", "Line 1 has a Markdown fence"),
        ("f.toml", "a = 1\nb =\u00a02", "Line 2 has a no-break space"),
        ("f.json", "[\n1,\n]", "Line 2 has a comma"),
        ("f.json", "[\n// why\n]", "Line 2 has a comment"),
        ("f.yaml", "<<: text", "takes a mapping"),
    ],
)
def test_a_fault_names_its_line(load, name, text, fault):
    with pytest.raises(InputError, match=fault):
        load(text, name)


@pytest.mark.parametrize("name", ["f.yaml", "f.json", "f.toml"])
def test_nesting_is_limited(load, name, monkeypatch):
    def nested(depth):
        lists = "[" * (depth - 1) + "]" * (depth - 1)
        return load(f"a = {lists}" if name == "f.toml" else f'{{"a": {lists}}}', name)

    assert nested(50)
    for depth in (51, 100_000):
        with pytest.raises(InputError, match=r"deeper than 50 levels.*LOOPBOX_MAX_DEPTH"):
            nested(depth)
    monkeypatch.setenv("LOOPBOX_MAX_DEPTH", "51")
    assert nested(51)


def test_aliases_count_as_expanded(load):
    def chain(links, width):
        return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]\n" for n in range(links))

    with pytest.raises(InputError, match="64 MB with its aliases expanded"):
        load(chain(12, 9))
    with pytest.raises(InputError, match="deeper than 50"):
        load(chain(60, 1))


def test_the_size_limit_is_a_setting(load, monkeypatch):
    monkeypatch.setenv("LOOPBOX_MAX_FILE_SIZE", "1k")
    assert load("x" * 1024)
    with pytest.raises(InputError, match=r"1,024 bytes.*LOOPBOX_MAX_FILE_SIZE"):
        load("x" * 1025)
    monkeypatch.setenv("LOOPBOX_MAX_FILE_SIZE", "lots")
    with pytest.raises(InputError, match="should be a size"):
        load("x")


@given(st.recursive(st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_what_was_dumped_is_read_back(value):
    assert documents.parse(yaml.safe_dump([value]), "f.yaml", "file") == [value]
    assert documents.parse(json.dumps([value]), "f.json", "file") == [value]


@given(st.text("a1 \n\t:-[]{}\"'&*!<#|=,?%", max_size=20), st.sampled_from(["f", "f.yaml", "f.toml", "f.json"]))
def test_any_text_is_read_or_refused(text, name):
    try:
        value = documents.parse(text, name, "file")
    except InputError as error:
        value = str(error)
    assert json.dumps(value)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    max_turns: int
    check: tuple[str, ...] = ()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"max-turn": 1}, "`max-turn` is not a known key. Did you mean `max_turns`?"),
        ({"zzz": 1}, "`zzz` is not a known key. The keys are check, max_turns."),
        ({}, "`max_turns` is missing."),
        ({"max_turns": "many"}, "`max_turns`: should be a valid integer, but is 'many'."),
        ({"max_turns": 1, "check": None}, "`check`: should be a list, but is empty."),
    ],
)
def test_explain(data, message):
    with pytest.raises(ValidationError) as caught:
        Settings(**data)
    assert documents.explain(caught.value, Settings.model_fields) == message
