"""A new policy folder."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from webhook import bundled
from webhook.errors import InputError
from webhook.kube.meta import Json
from webhook.offline.case_runner import run_cases
from webhook.offline.cases import CaseSpec
from webhook.policy.documents import SPECS
from webhook.policy.entries import TEST_KIND, key_of
from webhook.policy.loading import TESTS_FOLDER
from webhook.policy.reading import files_in, read_text
from webhook.policy.schema import editor_schema

# Not `.json`, which `kubectl apply -f` would take for a resource.
SCHEMA_FILE = "gpuwarden.schema"
_SEPARATOR = "---\n"


def folder_schema() -> Json:
    return editor_schema({**SPECS, TEST_KIND: CaseSpec})


def check_unused(folder: Path) -> None:
    try:
        if folder.exists() and any(not each.name.startswith(".") for each in folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def write_starter(folder: Path, fitted: Mapping[str, str] | None = None) -> list[Path]:
    """`fitted` has files, by their path in the folder, that join or replace the shipped ones."""
    check_unused(folder)
    texts = {
        source.relative_to(bundled.POLICIES).as_posix(): source.read_text(encoding="utf-8")
        for source in files_in(bundled.POLICIES)
    }
    if fitted:
        texts = _without_outdated_cases(texts, fitted) | dict(fitted)
    return _write(folder, texts)


def _without_outdated_cases(shipped: dict[str, str], fitted: Mapping[str, str]) -> dict[str, str]:
    """Some shipped cases expect the shipped label, maximum or quota."""
    with TemporaryDirectory() as trial:
        _write(Path(trial), shipped | dict(fitted))
        passed = {case.name for case in run_cases(Path(trial)).cases if case.passed}

    def passing(text: str) -> str:
        cases = text.split(_SEPARATOR)
        return _SEPARATOR.join(c for c in cases if key_of(read_text(c)[0].data)[1] in passed)

    kept = {n: passing(t) if n.startswith(TESTS_FOLDER) else t for n, t in shipped.items()}
    return {name: text for name, text in kept.items() if text}


def _write(folder: Path, texts: Mapping[str, str]) -> list[Path]:
    schema = msgspec.json.format(msgspec.json.encode(folder_schema())).decode()
    contents = {folder / SCHEMA_FILE: f"{schema}\n"}
    for name, text in sorted(texts.items()):
        schema_path = "../" * name.count("/") or "./"
        modeline = f"# yaml-language-server: $schema={schema_path}{SCHEMA_FILE}\n"
        contents[folder / name] = modeline + text
    try:
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return list(contents)
