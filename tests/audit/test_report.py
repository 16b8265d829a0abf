import pytest
from playwright.sync_api import expect

from tests.audit.records import KEY, denial, retry, submission, write_log
from webhook.audit.record import Finding, Use

ROWS = "#records tbody tr"


@pytest.fixture
def report(tmp_path, audit, page):
    def open_report(*flags):
        out = tmp_path / "report.html"
        assert audit("report", tmp_path, "--out", out, *flags).code == 0
        page.goto(out.as_uri())
        expect(page.locator("main")).to_be_visible()
        return page

    return open_report


@pytest.fixture
def log(tmp_path):
    found = (Finding("quota", "3 of its 4 are in use", source="queues.yaml:3"),)
    usage = (Use("research", "gpu", 3, 4),)
    records = [
        submission("author", time="2026-03-01T09:00:00.000Z"),
        *(retry(time=f"2026-03-01T09:0{n}:00.000Z", violations=found, usage=usage) for n in (1, 2)),
        denial("big", time="2026-03-05T12:00:00.000Z"),
        denial("fat", "house/memory", decision="warned", time="2026-03-09T12:00:00.000Z"),
    ]
    return write_log(tmp_path, records)


def test_auditor_narrows_by_search_breakdown_decision_and_time(log, report):
    page = report()
    rows = page.locator(ROWS)
    expect(page.locator("#chain summary")).to_contain_text("Chain verified")
    expect(rows).to_contain_text(["Pod/fat", "Pod/big", "Deployment/chat"])
    for narrow, expected in [
        (lambda: page.fill("#search", "AUTHOR in use"), ["Deployment/chat"]),
        (lambda: page.click("#by-rules >> text=house/memory"), ["Pod/fat"]),
        (lambda: page.click("#decisions .denied"), ["Pod/fat"]),
        (lambda: page.fill("#from", "2026-03-04T00:00"), ["Pod/fat", "Pod/big"]),
        (lambda: page.locator("#chart .period").first.click(), ["Deployment/chat"]),
        (lambda: page.fill("#search", "no such thing"), []),
    ]:
        narrow()
        expect(rows).to_have_count(len(expected))
        expect(rows).to_contain_text(expected)
        page.click("#clear")
        expect(rows).to_have_count(3)
    page.uncheck("#fold")
    expect(rows).to_have_count(4)


def test_row_opens_its_story_from_the_keyboard(log, report):
    page = report()
    page.locator(ROWS).last.press("Enter")
    for part in ("author", "3 of its 4", "queues.yaml:3", "the last of 2", "researchgpu34"):
        expect(page.locator("#detail")).to_contain_text(part)
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()


def test_broken_chain_is_shown_even_where_filters_hide_the_record(log, report):
    log.write_bytes(log.read_bytes().replace(b"author", b"nobody"))
    page = report("--since", "2026-03-05")
    expect(page.locator("#chain summary")).to_contain_text("Chain broken")
    expect(page.locator("#chain li")).to_contain_text(f"{log}:1")
    expect(page.locator("#scope")).to_contain_text("2 records")
    expect(page.locator("#scope")).to_contain_text("Only: since 2026-03-05")


def test_keyed_log_is_verified_only_with_its_key(tmp_path, report):
    write_log(tmp_path, [denial()], KEY)
    (tmp_path / "key").write_bytes(KEY)
    expect(report().locator("#chain")).to_contain_text("Chain not verified")
    checked = report("--key-file", tmp_path / "key")
    expect(checked.locator("#chain")).to_contain_text("Checked with the key")


def test_users_text_stays_text(tmp_path, report):
    text = "</script><img src=x onerror=alert(1)>$data __proto__"
    write_log(tmp_path, [denial(text, text, text, user=f"{text}\u202e", queue="__proto__")])
    page = report()
    page.click(ROWS)
    expect(page.locator("#detail")).to_contain_text(f"{text}\\u{{202e}}")
    expect(page.locator("img")).to_have_count(0)


def test_empty_log_makes_a_page_that_says_so(report):
    page = report()
    expect(page.locator("#chart")).to_have_text("No records match.")
    expect(page.locator("#chain")).to_contain_text("Chain not verified")


def test_page_draws_one_screenful_of_many_and_says_what_it_left_out(tmp_path, report, monkeypatch):
    monkeypatch.setattr("webhook.audit.report.MOST_RECORDS", 110)
    write_log(tmp_path, [denial(f"pod-{n}") for n in range(120)])
    page = report()
    expect(page.locator("#scope")).to_contain_text("The newest 110 of 120 records")
    expect(page.locator(ROWS)).to_have_count(50)
    page.click("#older"), page.click("#older")
    expect(page.locator(ROWS)).to_have_count(10)
    expect(page.locator("#older")).to_be_disabled()


def test_report_does_not_overwrite_its_source(log, audit):
    assert audit("report", log, "--out", log).code == 2
