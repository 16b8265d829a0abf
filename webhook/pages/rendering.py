"""Renders templates, and makes pages that are one file and need no network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from unicodedata import category

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

STATIC = Path(__file__).with_name("static")
TEMPLATES = Path(__file__).with_name("templates")


def configure(environment: Environment) -> Environment:
    environment.autoescape = environment.trim_blocks = environment.lstrip_blocks = True
    environment.undefined = StrictUndefined
    environment.finalize = lambda value: visible(value) if type(value) is str else value
    environment.filters["json"] = lambda value: escape(msgspec.json.encode(value).decode())
    return environment


def standalone_page(template: str, scripts: Sequence[str], **values: object) -> str:
    """The page carries the stylesheet and these scripts, and its CSP allows no others."""
    style = (STATIC / "style.css").read_text("utf-8")
    script = "".join((STATIC / name).read_text("utf-8") for name in scripts)
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    page = configure(Environment(loader=FileSystemLoader(TEMPLATES))).get_template(template)
    return page.render(values, style=Markup(style), script=Markup(script), policy=policy)


def visible(text: str) -> str:
    """Spells out control and direction characters, so that a name cannot pose as another."""
    if text.isprintable():
        return text
    return "".join(
        f"\\u{{{ord(char):x}}}" if char != "\n" and category(char) in ("Cc", "Cf", "Cs") else char
        for char in text
    )


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
