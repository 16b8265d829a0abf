"""A new policy folder."""

from pathlib import Path

import msgspec

from webhook import bundled
from webhook.errors import InputError
from webhook.kube.meta import Json
from webhook.offline.cases import CaseSpec
from webhook.policy.documents import SPECS
from webhook.policy.entries import TEST_KIND
from webhook.policy.reading import files_in
from webhook.policy.schema import editor_schema

# Not `.json`, which `kubectl apply -f` would take for a resource.
SCHEMA_FILE = "gpuwarden.schema"


def folder_schema() -> Json:
    return editor_schema({**SPECS, TEST_KIND: CaseSpec})


def write_starter(folder: Path) -> list[Path]:
    schema = msgspec.json.format(msgspec.json.encode(folder_schema())).decode()
    contents = {folder / SCHEMA_FILE: f"{schema}\n"}
    for source in files_in(bundled.POLICIES):
        name = source.relative_to(bundled.POLICIES)
        schema_path = "../" * (len(name.parts) - 1) or "./"
        modeline = f"# yaml-language-server: $schema={schema_path}{SCHEMA_FILE}\n"
        contents[folder / name] = modeline + source.read_text(encoding="utf-8")
    try:
        if folder.exists() and any(not each.name.startswith(".") for each in folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder")
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return list(contents)
