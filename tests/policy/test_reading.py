import io
import json
import subprocess

import pytest
import yaml

from webhook.policy import parsing
from webhook.policy.loading import load_documents
from webhook.policy.parsing import MAX_DEPTH
from webhook.policy.reading import MAX_FILE_BYTES, read, read_text
from webhook.policy.source import DocumentError
from webhook.policy.writing import as_yaml

CLEAN = "# café\nkind: A\nnote: |\n  two\n  lines\n---\nkind: B\n"
DATA = [{"kind": "A", "note": "two\nlines\n"}, {"kind": "B"}]
TRAPS = {
    **dict.fromkeys(["y", "Yes", "ON", "true"], True),
    **dict.fromkeys(["n", "no", "Off"], False),
    **dict.fromkeys(["1e3", "1_000", "0x3e8", "+1000", "1000.0", "!!int '1000'"], 1000),
    **dict.fromkeys(["010", "0o10", "08", "0b1000"], 8),
    **{same: same for same in ["1:30", "2027-03-01", "2027-03-01T00:00:00Z", "1.2.3", "yEs", "="]},
    "~": None,
    ".5": 0.5,
    "5e-1": 0.5,
    "'no'": "no",
    "!!str 1": "1",
    "1e999": "1e999",
    "{on: 1, 2: 3}": {"true": 1, "2": 3},
    "[&a {k: 1}, {<<: *a, k: 2}]": [{"k": 1}, {"k": 2}],
    "[&b {k: 1}, {k: 2, <<: *b}]": [{"k": 1}, {"k": 1}],
    "{<<: [{k: 1}, {k: 2, j: 3}]}": {"k": 1, "j": 3},
}


@pytest.fixture(params=["libyaml", "pure"], autouse=True)
def _either_parser(request, monkeypatch):
    if request.param == "pure":
        monkeypatch.setattr(parsing, "_Loader", yaml.BaseLoader)


def data_of(*paths):
    return [document.data for document in read(*paths)]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("---", "\ufeff---").encode(),
        f"---\n# nothing\n---\n{CLEAN}---\n{{}}\n---\n".encode(),
        json.dumps({"kind": "List", "items": DATA}, indent="\t").encode(),
        json.dumps(DATA).encode(),
        "\n".join(map(json.dumps, DATA)).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    assert data_of(tmp_path / "a.yaml") == DATA


def test_a_value_in_a_legacy_encoding_is_not_guessed(tmp_path):
    (tmp_path / "a.yaml").write_bytes("kind: A\nname: café\n".encode("cp1252"))
    with pytest.raises(DocumentError, match=r"a\.yaml:2: not UTF-8"):
        read(tmp_path)


@pytest.mark.parametrize(("text", "value"), TRAPS.items())
def test_yaml_traps_read_as_in_kubectl(text, value):
    assert json.dumps(read_text(f"v: {text}")[0].data["v"]) == json.dumps(value)


def test_kubectl_itself_agrees_on_the_traps(tool):
    text = "apiVersion: example.com/v1\nkind: A\nmetadata: {name: a}\nspec:\n"
    text += "".join(f"  - {trap}\n" for trap in TRAPS)
    command = [tool("kubectl"), "label", "--local", "-f", "-", "-o", "json", "a=b"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert json.loads(printed.stdout)["spec"] == read_text(text)[0].data["spec"]


def test_a_manifest_keeps_the_last_of_two_equal_keys_as_kubectl_does(tool):
    text = "apiVersion: a.io/v1\nkind: A\nmetadata: {name: a}\nspec:\n"
    text += "  app: one\n  app: two\n  part: {a: 1}\n  part: {b: 2}\napiVersion: a.io/v1\n"
    command = [tool("kubectl"), "label", "--local", "-f", "-", "-o", "json", "a=b"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    (manifest,) = read_text(text, "f")
    assert manifest.data["spec"] == json.loads(printed.stdout)["spec"]
    assert manifest.data["spec"] == {"app": "two", "part": {"b": 2}}
    assert [each.line for each in sorted(manifest.duplicate_keys())] == [6, 8, 9]


@pytest.mark.parametrize(
    "head",
    [
        "apiVersion: gpuwarden.dev/v1\nkind: Queue",
        "apiVersion: scheduling.run.ai/v2\nkind: Queue",
        "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nvalue: 1",
    ],
)
def test_two_equal_keys_in_a_policy_are_an_error(head):
    with pytest.raises(DocumentError, match='"name" is already set'):
        load_documents(read_text(f"{head}\nmetadata: {{name: a, name: b}}"))


def test_what_we_write_reads_back_unchanged():
    document = {"texts": [*TRAPS, "", ".inf"], "y": 1e-7, "<<": 1}
    assert read_text(as_yaml([document]))[0].data == document


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: A\nspec: 1\nkind: B\nspec: 2", 'f:3: "kind" is already set on line 1; put a line'),
        ("message: {{ gpus }}", "put text that starts with {{ in quotes"),
        ("a: 1\nb: 2\na: 3", 'f:3: "a" is already set on line 1'),
        ('{"a": 1}\n{"b": 1,\n"b": 2}', 'f:3: "b" is already set on line 2'),
        ("a:\n\tb: 1", "f:2: not valid YAML.*spaces, not tabs"),
        ("a: {{ .Values.a }}", "f:1: .*template"),
        ("a: !has(object.x)", "f:1: .*starts with ! in quotes"),
        ("a: !!python/object/apply:os.getcwd []", "f:1: YAML reads .* as a tag"),
        ("```yaml\na: 1\n```", "f:1: .*remove the ```"),
        ("a:\u00a01\nb: 2", "f:2: .*no-break spaces"),
        ("a: [*]", "f:1: .*in quotes"),
        ("a: x ? y: z", "f:1: .*in quotes"),
        ("a: &a [*a]", "f:1: no anchor &a"),
        ("a: &a 1\n---\nb: *a", "f:3: no anchor &a"),
        ("a: {<<: 1}", "f:1: << merges a mapping"),
        ("a: .inf", "f:1: .inf is not a number"),
        ("a: 1\nb: \x00", "f:2: the control character"),
        ('a: "\\ud800"', "f:1: "),
        ("just words", "f:1: expected a document"),
        ("a: " + "[" * 100_000, f"f:1: nested more than {MAX_DEPTH}"),
        ('{"a":' * 5000 + "1" + "}" * 5000, f"f:1: nested more than {MAX_DEPTH}"),
        (
            "k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(200)),
            f"nested more than {MAX_DEPTH}",
        ),
        (
            "k0: &k0 a\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(50)),
            "aliases expand to more than 4 MiB",
        ),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 50}]", "f:2: aliases expand"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_what_cannot_be_read_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(DocumentError, match=message):
        read_text(text, "f")


def test_json_keeps_characters_outside_the_basic_plane():
    data = {"a": "\U0001f680 \\ud83d\\ude80"}
    assert read_text(json.dumps(data))[0].data == data


def test_an_alias_is_a_copy():
    data = read_text("a: &a [1]\nb: *a")[0].data
    data["b"].append(2)
    assert data["a"] == [1]


def test_every_field_knows_its_line_even_inside_a_list():
    text = "kind: PodList\napiVersion: v1\nitems:\n- spec:\n    a:\n    - 1\n    - 2\n"
    (pod,) = read_text(text, "f")
    assert (pod.data["kind"], pod.where(), pod.where("spec", "a", 1)) == ("Pod", "f:4", "f:7")
    assert pod.where("spec", "a", 9, "absent") == "f:5"


def test_a_folder_is_read_in_order_and_once_despite_links(tmp_path):
    (tmp_path / "..2027").mkdir()
    (tmp_path / "..2027/b.yaml").write_text("kind: B")
    (tmp_path / "..data").symlink_to("..2027")
    (tmp_path / "b.yaml").symlink_to("..data/b.yaml")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "a.YML").write_text("kind: A")
    (tmp_path / "README.md").write_text("# not: [yaml")
    assert data_of(tmp_path) == [{"kind": "A"}, {"kind": "B"}]


def test_all_unreadable_files_are_reported_together(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as big:
        big.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(DocumentError, match=r"(?s)absent: cannot be read.*larger than 16 MiB"):
        read(tmp_path, tmp_path / "absent")


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert [each.where() for each in read("-")] == ["<stdin>:2", "<stdin>:7"]
