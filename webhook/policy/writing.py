"""Writes documents as YAML that kubectl, and our own reader, read back unchanged."""

from collections.abc import Iterable
from typing import Any

import msgspec
import yaml

from webhook.policy.scalars import resolve


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """PyYAML would leave `y` and `1e3` bare, which kubectl reads as a boolean and a number."""
    try:
        bare = resolve(text) == text and text.isprintable()
    except ValueError:
        bare = False
    is_block = "\n" in text and text.replace("\n", "").isprintable()
    style = None if bare else "|" if is_block else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def as_yaml(documents: Iterable[object]) -> str:
    plain = (msgspec.json.decode(msgspec.json.encode(each)) for each in documents)
    return yaml.dump_all(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
