"""Files as people really save them, and streams as tools really print them."""

import os
import subprocess
import sys
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
import yaml

from subsched.model.decode import decode_record
from subsched.model.documents import read_events
from subsched.model.errors import InvalidInput
from subsched.model.files import read_paths
from tests.model.builders import EVERY_KIND, encoded, event, events_in, file_refusal, node

TRICKY = [*EVERY_KIND, node(label='}]"\\', host="é{")]
FORMS = {
    "lines.jsonl": b"".join(encoded(document, ensure_ascii=False) + b"\n" for document in TRICKY),
    "indented.json": b"".join(encoded(document, indent=4) + b"\n" for document in TRICKY),
    "unindented.json": encoded({"items": TRICKY, "kind": "List"}, indent=0),
    "touching.json": b"".join(encoded(document, indent=1) for document in TRICKY),
    "one-line.json": b" ".join(map(encoded, TRICKY)),
    "array.json": encoded(TRICKY, indent=2),
    "documents.yaml": yaml.safe_dump_all(TRICKY).encode(),
    "empty-documents.yml": b"# fleet\n---\n---\n" + yaml.safe_dump_all(TRICKY, explicit_end=True).encode() + b"---\n",
    "list.yaml": yaml.safe_dump({"kind": "List", "items": TRICKY}).encode(),
}
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: BOM_UTF8 + text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: b"\n \n" + text.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
}
CLUSTER = "kind: ManagedCluster\nmetadata:\n  name: a\n  labels: "


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("saved", SAVED)
def test_every_form_gives_the_same_events(name, saved):
    for shown in (name, "standard input"):
        found = events_in(shown, SAVED[saved](FORMS[name]))
        assert [one.object for one in found] == [event(document).object for document in TRICKY]
        assert all(decode_record(None, one.source) == [one] for one in found)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("saved", SAVED)
def test_reading_ahead_gives_the_same_events(name, saved):
    assert events_in(name, SAVED[saved](FORMS[name]), read_ahead=True) == events_in(name, SAVED[saved](FORMS[name]))


def test_files_with_byte_order_marks_can_be_joined():
    assert len(events_in("a.jsonl", (BOM_UTF8 + encoded(node()) + b"\n") * 2)) == 2


def test_utf16_is_read_as_yaml_and_named_as_the_fault_in_json():
    assert len(events_in("a.yaml", FORMS["documents.yaml"].decode().encode("utf-16"))) == len(TRICKY)
    assert "not UTF-8" in file_refusal("a.json", FORMS["array.json"].decode().encode("utf-16"))


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "-"])
@pytest.mark.parametrize("text", [b"", b"\n\n", BOM_UTF8])
def test_an_empty_file_has_no_events(name, text):
    assert events_in(name, text) == []


@pytest.mark.parametrize(
    "typed", ["true", "True", "no", "1.10", "010", "1e3", "1e999", "-0", "12:30", "2026-01-01", "9" * 30]
)
def test_an_unquoted_label_is_the_text_that_was_typed(typed):
    [found] = events_in("a.yaml", f"{CLUSTER}\n    v: {typed}\n    {typed}: x")
    assert found.object.labels == {"v": typed, typed: "x"}


def test_unquoted_quantities_are_exact():
    [found] = events_in("a.yaml", CLUSTER + "\nstatus: {allocatable: {cpu: .5, memory: 9007199254740993.0, pods: 1e3}}")
    assert found.object.allocatable == (("cpu", 500), ("memory", 2**53 + 1), ("pods", 1000))


@pytest.mark.parametrize(
    ("typed", "flag"), [("true", True), ("True", True), ("yes", True), ("Off", False), ("", False)]
)
def test_yaml_booleans(typed, flag):
    [found] = events_in("a.yaml", f"kind: Node\ncluster: a\nname: n\nunschedulable: {typed}")
    assert found.object.unschedulable is flag


def test_aliases_and_merge_keys():
    text = "x: [&a {p: a, q: a}, &b {q: b, r: b}]\n" + CLUSTER + "{p: own, <<: [*a, *b], s: !!str null}"
    assert events_in("a.yaml", text)[0].object.labels == {"p": "own", "q": "a", "r": "b", "s": "null"}


GOOD, BAD = encoded(node()).decode(), encoded(node(unschedulable=3)).decode()
BAD_FIELD = "Node fleet/a/n1: unschedulable: expected bool | str, got int"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f"{GOOD}\n\n{BAD}\n", f"document 2, line 3: {BAD_FIELD}"),
        ("a.jsonl", f"{GOOD}\n{GOOD[:-1]}\n", "document 2, line 2: not valid JSON: it ends too early"),
        (
            "a.jsonl",
            f"{GOOD[:-1]}\n{GOOD}\n",
            "document 1, line 2: not valid JSON: expected ',' or '}' (in a document from line 1)",
        ),
        ("a.json", '{\n"kind": "Node",\n"name": n1\n}', "document 1, line 3: not valid JSON: invalid character"),
        ("a.yaml", f"{GOOD}\n---\n# two\n{BAD}", f"document 2, line 4: {BAD_FIELD}"),
        ("a.yaml", "kind: Node\n\tname: x", "document 1, line 2: not valid YAML: found a tab"),
        ("a.yaml", "kind: Node\nkind: Task", "document 1, line 2: the key 'kind' is given twice; is a --- missing"),
        ("a.yaml", "kind: {{ .kind }}", "document 1, line 1: a key must be a single value; is this a template"),
        ("a.yaml", "a: &a [*a]", "document 1, line 1: not valid YAML: the alias 'a' has no finished anchor"),
        ("a.yaml", b"kind: caf\xe9 x", "document 1, line 1: is not UTF-8 text"),
        ("a.yaml", "spec:\n\ta: b", "document 1, line 2: not valid YAML: found character that cannot start a value"),
        ("a.yaml", "just words", "document 1, line 1: expected object, got str"),
    ],
)
def test_a_refusal_names_file_document_and_line(name, text, message):
    assert file_refusal(name, text).startswith(f"{name}: {message}")


@pytest.mark.parametrize(("name", "separator"), [("a.jsonl", "\n"), ("a.json", ""), ("a.yaml", "\n---\n")])
def test_reading_can_go_on_past_skipped_and_bad_documents(name, separator):
    errors, skips = [], []
    text = separator.join([BAD, '{"kind": "Service"}', GOOD, BAD, GOOD])
    assert len(events_in(name, text, on_error=errors.append, on_skip=lambda: skips.append(1))) == 2
    assert [str(error).split(",")[0] for error in errors] == [f"{name}: document 1", f"{name}: document 4"]
    assert skips == [1]


@pytest.mark.parametrize("length", range(1, len(GOOD)))
def test_a_line_that_was_cut_off_is_one_error_that_ends_the_reading(length):
    errors, stream = [], BytesIO(f"{GOOD}\n{GOOD[:length]}\n".encode() + f"{GOOD}\n".encode() * 1000)
    events = read_events("a.jsonl", stream, on_error=errors.append)
    assert next(events).key == "Node/fleet/a/n1"
    with pytest.raises(InvalidInput, match=r"a\.jsonl: document 2, (line 2: not valid JSON|.* from line 2\))"):
        next(events)
    assert errors == []
    assert len(stream.readlines()) > 800  # a pipe would not have been waited on to its end


@pytest.mark.parametrize("indent", [0, 2])
def test_a_long_document_is_not_taken_for_a_broken_one(indent):
    assert len(events_in("a.jsonl", encoded(TRICKY * 100, indent=indent))) == 100 * len(TRICKY)


def test_lines_are_counted_through_a_long_file_of_mixed_forms(tmp_path):
    errors, many = [], f"{GOOD}\n" * 3000
    text = f"{many}{BAD}\n{many}{GOOD[:-1]}\n}}\n{many}{BAD}\n"
    (tmp_path / "a.json").write_text(text)
    assert len(list(read_paths([tmp_path], on_error=errors.append))) == 9001
    assert [str(error).split(": ")[1] for error in errors] == ["document 3001, line 3001", "document 9003, line 9004"]


@pytest.mark.parametrize(
    "document", [GOOD.encode() + b"\n", encoded(node(), indent=4) + b"\n", yaml.dump(node()).encode() + b"---\n"]
)
def test_a_pipe_gives_each_event_without_waiting_for_the_next(document):
    reading, writing = os.pipe()
    with open(reading, "rb") as source, ThreadPoolExecutor(1) as pool, open(writing, "wb", 0) as sink:
        events = read_events("-", source)
        for _ in range(3):
            sink.write(document)
            assert pool.submit(next, events).result(timeout=20).key == "Node/fleet/a/n1"


def test_a_folder_is_its_own_event_files_in_order(tmp_path):
    (tmp_path / "inner.yaml").mkdir()
    for name in ("b.YML", "a.json", "c.jsonl", "d.yaml", "notes.txt", ".hidden.yaml", "inner.yaml/e.yaml"):
        (tmp_path / name).write_bytes(encoded(node(name=name[0])))
    assert [one.object.name for one in read_paths([tmp_path, tmp_path / "notes.txt"])] == ["a", "b", "c", "d", "n"]


def test_a_missing_path_or_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"gone\.yaml: No such file"):
        next(read_paths([tmp_path / "gone.yaml"]))
    with pytest.raises(InvalidInput, match=r"has no \.json"):
        next(read_paths([tmp_path]))


def test_standard_input_is_read_without_loading_yaml():
    script = "import sys; from subsched.model.files import *; print(next(read_paths('-')).key, 'yaml' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], input=GOOD, text=True)
    assert output == "Node/fleet/a/n1 False\n"
