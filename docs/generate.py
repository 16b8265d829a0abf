"""Writes the reference: of our documents from their types, and of the commands from their help.

python -m docs.generate
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from webhook.cli.main import application
from webhook.kube.meta import Json
from webhook.offline.cases import CaseSpec
from webhook.policy.documents import SPECS, Match
from webhook.policy.entries import TEST_KIND
from webhook.policy.schema import QUANTITY, schema_of

REFERENCE = Path(__file__).parent / "reference" / "documents.md"
COMMANDS = REFERENCE.with_name("commands.md")

_MATCH = schema_of(Match)
_INTRODUCTION = """\
<!-- Written by `make generate` from the types. Edit those, not this. -->
# Documents

Every document has `apiVersion: gpuwarden.dev/v1`, a `kind`, a `metadata.name` and a `spec`. These
are the fields of `spec`. [Writing policy](../writing-policy.md) shows how they work together.

A quantity is a number or a Kubernetes quantity, such as `2`, `0.5`, `500m` or `16Gi`. A duration
is text such as `90s`, `10m`, `1h30m` or `7d`.
"""


def reference() -> str:
    kinds = {**SPECS, "Match": Match, TEST_KIND: CaseSpec}
    return _INTRODUCTION + "".join(_section(name, schema_of(kind)) for name, kind in kinds.items())


def _section(name: str, schema: Json) -> str:
    head = [f"## {name}", "", schema["description"], "", "| Field | Type | Default | Meaning |"]
    return "\n".join(["", *head, "|---|---|---|---|", *_rows(schema, ""), ""])


def _rows(schema: Json, prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        default = "required" if name in schema.get("required", ()) else default
        yield f"| `{prefix}{name}` | {_type(field)} | {default} | {field['description']} |"
        if "items" in field:
            yield from _rows(field["items"], f"{prefix}{name}[].")
        elif not _is_match(field):
            yield from _rows(field, f"{prefix}{name}.")


def _type(field: Json) -> str:
    if _is_match(field):
        return "[Match](#match)"
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {field['items']['type']}s"
    return "quantity" if field["type"] == QUANTITY else str(field["type"])


def _is_match(field: Json) -> bool:
    return bool(field.get("properties") == _MATCH["properties"])


def command_reference() -> str:
    head = "<!-- Written by `make generate` from each command's help. -->\n# Commands\n"
    return head + "".join(f"\n## {name}\n\n```text\n{text}\n```\n" for name, text in helps())


def helps() -> Iterator[tuple[str, str]]:
    """Each command's name, and what `--help` prints for it."""

    def under(command: Any, name: str, parent: Any) -> Iterator[tuple[str, str]]:
        settings = command.context_settings | {"terminal_width": 100, "max_content_width": 100}
        context = command.context_class(command, parent, name, **settings)
        yield context.command_path, command.get_help(context)
        for each, below in getattr(command, "commands", {}).items():
            yield from under(below, each, context)

    return under(typer.main.get_command(application()), "gpuwarden", None)


if __name__ == "__main__":
    COMMANDS.write_text(command_reference(), encoding="utf-8")
    REFERENCE.write_text(reference(), encoding="utf-8")
