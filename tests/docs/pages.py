"""The manual's pages, and the code blocks in them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "certs/*.md", "examples/**/*.md")
    for page in ROOT.glob(pattern)
)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^ *```", text_of(page), re.M | re.S)
    return [re.sub(rf"(?m)^{indent}", "", text) for indent, text in found]


def commands(page):
    """Each line of the page's shell blocks, with continued lines and here-documents joined."""
    script = re.sub(r"\\\n|(?<=\|)\n", " ", "".join(blocks(page, "sh")))
    return re.findall(r"^[^\n]*<<END\n.*?\nEND$|^[^\n]+", script, re.M | re.S)


def furnish(folder):
    """What the pages take their reader to have: a checkout, a log, and the files that they show."""
    for name in ("policies", "examples"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "audit").mkdir()
    (folder / "audit" / "log.jsonl").symlink_to(ROOT / "tests" / "formats" / "audit-v1.jsonl")
    for text in (each for page in PAGES for each in blocks(page, "yaml")):
        if named := re.match(r"# (\S+\.yaml)\n", text):
            (folder / named[1]).write_text(text)


def shell(command, folder, *programs, **variables):
    path = [Path(sys.executable).parent, *(each.parent for each in programs), os.environ["PATH"]]
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | variables | {"PATH": os.pathsep.join(map(str, path))},
        capture_output=True,
        text=True,
    )
