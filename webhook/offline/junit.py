"""Results as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from xml.etree import ElementTree

import msgspec


class Outcome(msgspec.Struct, frozen=True):
    name: str
    source: str  # file:line
    failures: Sequence[str] = ()
    output: Sequence[str] = ()


def junit(suite_name: str, outcomes: Sequence[Outcome]) -> str:
    failed = sum(bool(each.failures) for each in outcomes)
    counts = {"name": suite_name, "tests": str(len(outcomes)), "failures": str(failed)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for outcome in outcomes:
        file, _, line = _legal(outcome.source).rpartition(":")
        names = {"name": _legal(outcome.name), "classname": file, "file": file, "line": line}
        case = ElementTree.SubElement(suite, "testcase", names)
        if text := _legal("\n".join(outcome.failures)):
            ElementTree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
        if outcome.output:
            ElementTree.SubElement(case, "system-out").text = _legal("\n".join(outcome.output))
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml.decode()


def _legal(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(char if char.isprintable() or char == "\n" else "\ufffd" for char in text)
