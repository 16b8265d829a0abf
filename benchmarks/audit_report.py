"""How long the report of 100,000 records takes to make, to open and to search, in Chromium."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from benchmarks.audit_history import write_history
from benchmarks.figures import Row

RECORDS = 100_000
_KEY = b"a key for invented records"
_SEARCH = """words => {
    const started = performance.now();
    filterBy({ search: words });
    return (performance.now() - started) / 1000;
}"""


def run() -> Iterator[Row]:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, key, report = (Path(scratch, name) for name in ("audit", "key", "report.html"))
        key.write_bytes(_KEY)
        write_history(folder, RECORDS, _KEY)
        command = ["audit", "report", folder, "--out", report, "--key-file", key]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "webhook", *command], check=True, capture_output=True)
        yield Row("make: s", [time.perf_counter() - started])
        yield Row("size: MB", [report.stat().st_size / 1e6])

        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("#records tbody tr")
        yield Row("open: s", [time.perf_counter() - started])
        yield Row("search: s", [page.evaluate(_SEARCH, w) for w in ("vision chat", "quota", "")])
