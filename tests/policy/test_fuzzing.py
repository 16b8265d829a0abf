"""Whatever is read either loads and can be used, or is refused as bad input."""

import copy
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cluster.builders import pod
from webhook import bundled
from webhook.errors import InputError
from webhook.offline.applier import Applier
from webhook.policy.assembly import assemble
from webhook.policy.lint import lint
from webhook.policy.loading import checked_entries, load_folder
from webhook.policy.reading import read, read_all, read_text
from webhook.policy.source import Document
from webhook.policy.writing import as_yaml

SHIPPED = load_folder(None)
SAMPLES = [
    each.data for each in read_all([bundled.POLICIES, bundled.EXAMPLES / "cookbook"], ["tests"])[0]
]
PIECES = [*"{}[]:,-?|>'\"#\t\n \\", "\n  ", ": ", "- ", "&a ", "*a", "<<", "!!int ", "---\n", "1e3"]
PIECES += ["kind: List", "items", "\\ud800", "\\U", "%YAML ", "0x", "\ufeff", "\x85", "é", "~"]

edges = st.sampled_from([-1, 0, 0.5, 2**63, 1e300, "", "*", "1e99", "9" * 70, "0001-01-01", "[a"])
scalars = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(max_size=8)
keys = st.text(max_size=5)
trees = st.recursive(scalars, lambda x: st.lists(x) | st.dictionaries(keys, x), max_leaves=6)


def slots(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in members:
        yield value, key
        if isinstance(item, dict | list):
            yield from slots(item)


def more(times):
    return settings(max_examples=settings().max_examples * times)


@more(5)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_any_text_is_read_or_refused(text):
    with suppress(InputError):
        for document in read_text(text):
            assert json.loads(json.dumps(document.data, allow_nan=False)) == document.data


@given(st.binary(max_size=40), st.sampled_from([b"", b"\xff\xfe", b"\xef\xbb\xbf", b"a: "]))
def test_any_bytes_are_read_or_refused(tmp_path_factory, content, start):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_bytes(start + content)
    with suppress(InputError):
        assert all(isinstance(document.data, dict) for document in read(path))


@given(trees, st.booleans())
def test_any_value_survives_json_and_yaml(value, ascii_only):
    data = {"value": value}
    assert read_text(json.dumps(data, ensure_ascii=ascii_only))[0].data == data
    assert read_text(as_yaml([data]))[0].data == data


@more(5)
@given(st.sampled_from(SAMPLES), st.integers(0, 1000), edges | trees)
def test_a_damaged_document_is_refused_or_else_safe_to_use(sample, choice, value):
    damaged = copy.deepcopy(sample)
    places = list(slots(damaged))
    holder, key = places[-choice % len(places)]
    holder[key] = value
    try:
        entries = checked_entries([Document(damaged, "f")])
    except InputError:
        return
    lint(entries, SHIPPED, now=0)
    cluster = Applier(assemble(entries), SHIPPED.classes, 0, "team-a")
    assert cluster.apply(Document(pod("p", 1, priority="inference"), "pod")).pods
