import pytest
from jsonschema import Draft7Validator

from docs.generate import REFERENCE, reference
from tests.policy.documents import document, exception, gpu_queue, policy
from webhook import bundled
from webhook.offline.starter import folder_schema
from webhook.policy.reading import read, read_text

VALIDATOR = Draft7Validator(folder_schema())


def test_the_schema_accepts_every_shipped_document():
    Draft7Validator.check_schema(VALIDATOR.schema)
    documents = read(bundled.POLICIES, bundled.EXAMPLES / "cookbook")
    assert {"Queue", "Policy", "Settings", "Test"} <= {each.data["kind"] for each in documents}
    assert [error.message for each in documents for error in VALIDATOR.iter_errors(each.data)] == []


@pytest.mark.parametrize(
    "text",
    [
        document("Qeue", "a"),
        gpu_queue("a", "qouta: 1"),
        gpu_queue("a", "quota: [1]"),
        policy("mode: Sometimes"),
        exception(fields=""),
        document("Test", "a", "{steps: [{expect: {denid: []}}]}"),
    ],
)
def test_the_schema_catches_mistakes(text):
    assert not VALIDATOR.is_valid(read_text(text)[0].data)


def test_the_reference_matches_the_types():
    assert REFERENCE.read_text(encoding="utf-8") == reference(), "run `make generate`"
