"""Results as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from xml.etree import ElementTree

import msgspec


class JunitCase(msgspec.Struct, frozen=True):
    name: str
    source: str  # file:line
    failures: Sequence[str] = ()
    output: Sequence[str] = ()
    skipped: bool = False


def junit(suite_name: str, cases: Sequence[JunitCase]) -> str:
    failed = sum(bool(each.failures) for each in cases)
    counts = {"name": suite_name, "tests": str(len(cases)), "failures": str(failed)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for case in cases:
        file, _, line = _legal(case.source).rpartition(":")
        names = {"name": _legal(case.name), "classname": file, "file": file, "line": line}
        element = ElementTree.SubElement(suite, "testcase", names)
        if text := _legal("\n".join(case.failures)):
            ElementTree.SubElement(element, "failure", message=text.partition("\n")[0]).text = text
        elif case.skipped:
            ElementTree.SubElement(element, "skipped")
        if case.output:
            ElementTree.SubElement(element, "system-out").text = _legal("\n".join(case.output))
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml.decode()


def _legal(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(char if char.isprintable() or char == "\n" else "\ufffd" for char in text)
