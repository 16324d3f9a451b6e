import json
import os

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, ValidationError

from loopbox.base.errors import InputError
from loopbox.batch.read.jobs import JobList
from loopbox.settings import documents
from loopbox.settings.config import make_job
from loopbox.settings.documents import yaml_reader
from loopbox.settings.documents.limits import MAX_ITEMS


@pytest.fixture(params=["libyaml", "pure Python"])
def load(request, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.setattr(yaml_reader, "_LOADER", yaml.SafeLoader)
    return parse


def parse(text, name="f.yaml"):
    return documents.parse(text, name, "test file")


def refusal(read, *args, **options):
    with pytest.raises(documents.DocumentError) as caught:
        read(*args, **options)
    return caught.value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved_and_a_guess_is_said(encoding, line_end, recwarn):
    assert documents.decode(f"a: é{line_end}b: €{line_end}".encode(encoding), "It") == "a: é\nb: €\n"
    is_guess = encoding in ("utf-16-le", "utf-16-be", "cp1252")
    assert [said.category for said in recwarn] == [UnicodeWarning] * is_guess


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("fix \x1b[31mred\x1b[0m ok\n")
@example("```\n")
@example("✓test")
@example("Why does `charset=cp1252` break café?")
def test_utf_8_is_never_taken_for_anything_else(text):
    assert documents.decode(text.encode(), "It") == text


@pytest.mark.parametrize(
    "data",
    [
        "Исправь падающий тест в calc.py\n".encode("cp1251"),
        "修复失败的测试".encode("gbk"),
        "テストを直してください".encode("shift_jis"),
        "Исправь тест".encode() + b"\xff",
        b"Mend the test. " * 500 + "café".encode() + b" Keep the rest." * 500 + b"\xa0",
        b"\x89PNG\r\n\x1a\n\0\0",
        b"Mend the\0 test",
        "Mend it".encode("utf-16")[:-1],
    ],
    ids=["cp1251", "GBK", "Shift JIS", "stray byte", "stray byte in a long text", "PNG", "NUL", "torn UTF-16"],
)
def test_what_would_be_garbled_is_refused(data):
    assert refusal(documents.decode, data, "It").kind == "encoding"


def test_a_stray_byte_is_located():
    assert "line 3 has the byte 0xFF" in refusal(documents.decode, "é\n\n".encode() + b"a\xff", "It").problem


@pytest.mark.parametrize("name", ["gone", ".", "file/x"])
def test_a_path_that_is_no_file_is_named(tmp_path, name):
    (tmp_path / "file").touch()
    error = refusal(documents.read_text, tmp_path / name, "task file")
    assert (error.kind, error.name) == ("unreadable", f"The task file {tmp_path / name}")


def test_endless_and_silent_files_do_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert documents.read_text(tmp_path / "pipe", "file") == ""
    error = refusal(documents.read_text, "/dev/zero", "file", max_bytes=1024**2, setting="--more")
    assert error.kind == "too_large"
    assert "--more" in error.problem


def test_request_fields_have_the_types_that_yaml_gives_them(load):
    fields = load(
        """{user: "12345", tag: !!str 1, think: False, "on": 'true', seed: 7, top_p: .5, mask: 0x1f, stop: [no, "1", ~],
            deep: {7: TRUE, huge: 1e999}}"""
    )
    expected = {"user": "12345", "tag": "1", "think": False, "on": "true", "seed": 7, "top_p": 0.5, "mask": 31}
    expected |= {"stop": ["no", "1", None], "deep": {"7": True, "huge": "1e999"}}
    assert json.dumps(make_job({"extra_body": fields}).extra_body) == json.dumps(expected)


def test_a_batch_files_request_fields_keep_their_types(tmp_path):
    text = 'defaults: {extra_body: {think: False}}\njobs:\n- {repo: ., extra_body: {user: "12345"}}\n'
    (tmp_path / "jobs.yaml").write_text(text)
    jobs = JobList(tmp_path / "jobs.yaml", {})
    assert jobs.job(jobs.listed[0]).extra_body == {"think": False, "user": "12345"}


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
    ("name", "text", "line", "names"),
    [
        ("f.yaml", "a: 1\nb: 2\na: 3", 3, "`a`"),
        ("f.json", '{"a": {"b": "}"},\n "b": 1,\n "a": 3}', 3, "`a`"),
        ("f.toml", "a = 1\na = 2\n", 2, "TOML"),
        ("f.json", '{"a": 1,\n "b"}', 2, "JSON"),
        ("f.yaml", "a:\n\tb: 1", 2, "tabs"),
        ("f.yaml", "a: 1\nb: 'open\n", 2, "YAML"),
        ("f.yaml", "a: 1\nb: \x07", 2, "YAML"),
        ("f.yaml", "a: 1\n---\nb: 2", 3, "`---`"),
        ("f.yaml", "a: !!python/object/apply:os.getcwd []", 1, "python/object"),
        ("f.yaml", "cmd: ! grep bad", 1, "`!`"),
        ("f.yaml", "a: &a [*a]", 1, "*a"),
        ("f.yaml", "a: {{ name }}", 1, "quotes"),
        ("f.yaml", "```yaml\na: 1\n```", 1, "Markdown"),
        ("f.toml", "a = 1\nb =\u00a02", 2, "no-break"),
        ("f.json", "[\n1,\n]", 2, "comma"),
        ("f.json", "[\n// why\n]", 2, "comment"),
        ("f.yaml", "<<: text", 1, "`<<`"),
    ],
)
def test_a_fault_names_its_line_and_its_cause(load, name, text, line, names):
    error = refusal(load, text, name)
    assert error.kind == "syntax"
    assert f"line {line}" in error.problem.lower()
    assert names in error.problem


@pytest.mark.parametrize("name", ["f.yaml", "f.json", "f.toml"])
def test_nesting_is_limited(load, name, monkeypatch):
    def nested(depth):
        lists = "[" * (depth - 1) + "]" * (depth - 1)
        return load(f"a = {lists}" if name == "f.toml" else f'{{"a": {lists}}}', name)

    assert nested(50)
    assert [refusal(nested, depth).kind for depth in (51, 100_000)] == ["too_deep"] * 2
    monkeypatch.setenv("LOOPBOX_MAX_DEPTH", "51")
    assert nested(51)


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", "x = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", ' "a" ', "'#'"])
def test_a_toml_key_of_many_parts_is_too_deep(form, part):
    assert refusal(parse, form.format(".".join([part] * 20_000)), "f.toml").kind == "too_deep"


def test_many_long_toml_keys_count_for_what_they_cost():
    assert refusal(parse, "".join(f"{n}{'.a' * 48} = 1\n" for n in range(1000)), "f.toml").kind == "too_many_items"


def test_no_string_hides_a_long_toml_key():
    strings = [r'"a\\"', r'"\""', "'a\\'", "'\"'", '"""a\\"""b"""', '"""a""""', "'''a\\'''", '"#"']
    for string in strings:
        assert parse(f"x = {{ y = {string}, a.b = 1 }}", "f.toml")["x"]["a"] == {"b": 1}
        assert refusal(parse, f"x = {{ y = {string}, {'a.' * 20_000}b = 1 }}", "f.toml").kind == "too_deep"


def test_an_endless_toml_number_is_refused():
    assert refusal(parse, "a = 0x" + "f" * 1001, "f.toml").kind == "too_large"


def test_dots_and_commas_in_toml_text_are_not_counted():
    text = "a.b, " * 10 + "a." * 100
    assert parse(f"a = '{text}' # {text}\nb = '''\n{text}'''", "f.toml") == {"a": text, "b": text}


@pytest.mark.parametrize(
    ("name", "start", "item"),
    [("f.yaml", "[it's,", "a,"), ("f.yaml", "", "- a\n"), ("f.json", "[", "{},"), ("f.toml", "a = [", "1,")],
)
def test_a_flood_of_items_is_refused_before_the_parser_sees_it(name, start, item):
    assert refusal(parse, f"@{start}{item * (MAX_ITEMS + 1)}", name).kind == "too_many_items"


def test_one_line_of_yaml_holds_fewer_items_than_a_file():
    many = MAX_ITEMS // 10
    assert refusal(parse, f"a: 1\nb: @[{'item, ' * many}]", "f.yaml").kind == "too_many_items"
    assert parse(f"a: '{'x,' * (many + 1)}'", "f.yaml") == {"a": "x," * (many + 1)}


def test_aliases_count_as_expanded(load):
    def chain(links, width, leaf="x"):
        lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]" for n in range(links))
        return "\n".join([f"a0: &a0 [{leaf}]", *lines])

    assert refusal(load, chain(12, 9)).kind == "too_many_items"
    assert refusal(load, chain(6, 9, "x" * 1000)).kind == "too_large"
    assert refusal(load, chain(60, 1)).kind == "too_deep"


def test_the_size_limit_is_a_setting(tmp_path, monkeypatch):
    def load(size):
        (tmp_path / "f").write_text("x" * size)
        return documents.load(tmp_path / "f", "file")

    monkeypatch.setenv("LOOPBOX_MAX_FILE_SIZE", "1k")
    assert load(1024)
    assert refusal(load, 1025).kind == "too_large"
    monkeypatch.setenv("LOOPBOX_MAX_FILE_SIZE", "lots")
    with pytest.raises(InputError) as caught:
        load(1)
    assert caught.value.setting == "LOOPBOX_MAX_FILE_SIZE"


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
    headers: dict[str, str] = {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"max-turn": 1}, "`max-turn` is not a known key. Did you mean `max_turns`?"),
        ({"zzz": 1}, "`zzz` is not a known key. The keys are check, headers, max_turns."),
        ({}, "`max_turns` is missing."),
        ({"max_turns": "many"}, "`max_turns`: should be a valid integer, but is 'many'."),
        ({"max_turns": 1, "check": None}, "`check`: should be a list, but is empty."),
        ({"max_turns": 1, "headers": "X-Key: canary"}, "`headers`: should be a mapping, but is a single value."),
        ({"max_turns": ["canary"]}, "`max_turns`: should be a valid integer, but is a list."),
    ],
)
def test_explain(data, message):
    with pytest.raises(ValidationError) as caught:
        Settings(**data)
    assert documents.explain(caught.value, Settings.model_fields) == message
