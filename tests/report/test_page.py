from urllib.parse import urlencode

import pytest

from patchjudge.records.attempt import Attempt
from patchjudge.records.errors import Failure, InputError
from patchjudge.records.finding import Finding
from patchjudge.records.model import Message, ToolCall
from patchjudge.records.score import Deduction, Score
from patchjudge.records.task import Task
from patchjudge.records.text import Table
from patchjudge.records.verification import Tally, Verification
from patchjudge.report import page_data, write_html
from patchjudge.report.charts import Axis, Histogram, Plot, Point, Series
from patchjudge.report.page import write_charts_page
from patchjudge.store import Run
from patchjudge.store.writer import Writer
from support.browser import chromium, visit
from support.repos import BUGGY, FIX, FIXED, patch
from support.runs import result, score, write_run

HOSTILE = "</script></title><img id=planted src=x onerror=alert(1)><!--\"'&{{7*7}}"
SLOPPY = patch("calc.py", BUGGY, FIXED.replace("    return a + b", "    print(a)\n    return a + b"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def page_of(folder, results, conversation=()):
    run = write_run(folder / "run", results)
    with Writer.reopen(run.path) as writer:
        for message in conversation:
            writer.conversation(run.plan[0]).append(message)
    write_html([Run.open(run.path)], folder / "page.html")
    return folder / "page.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    task = Task(instance_id="calc", problem_statement="`add` subtracts.", reference=FIX)
    finding = Finding(rule="debug-statement", severity="major", path="calc.py", line=2, message="A stray print.")
    sloppy = score("minor", findings=[finding], deductions=[Deduction(cause="debug-statement", points=30)])
    tested = Verification(outcome="passed", log="2 passed in 0.01s", fail_to_pass=Tally(passed=2))
    results = [
        result(task, "beta", patch=SLOPPY, score=sloppy, verification=tested),
        result(task, "beta", patch=None, tests=None, score=Score.unscored("builtin", "capture_failed")),
        result(task, "alpha", patch="", tests="failed", verdict="rework"),
        *(result(f"task-{n:02}", "alpha") for n in range(20)),
        *(result(f"task-{n:02}", "beta", "rework", "failed") for n in range(20)),
    ]
    return page_of(tmp_path_factory.mktemp("page"), results, [Message(role="assistant", content="I will fix it.")])


def text_of(page, selector):
    page.wait_for_selector(selector)
    return page.text_content(selector)


def test_it_opens_on_the_answer(browser, report):
    with visit(browser, report) as page:
        assert "“alpha” ranks first with 95.2% mergeable (20 of 21" in text_of(page, ".lead")
        assert "21 scored, 1 not" in text_of(page, ".leaderboard tbody tr:last-child")
        assert page.locator(".error-bar i").count() == 4
        assert page.locator(".point").count() == 2
        page.select_option("#first", "beta")
        page.select_option("#second", "alpha")
        assert page.locator("#differences .pill").all_text_contents() == ["behind"] * 3


def test_the_table_filters_sorts_and_pages_and_its_address_keeps_the_view(browser, report):
    with visit(browser, report) as page:
        assert text_of(page, "#count") == "43 of 43 attempts, page 1 of 2"
        page.click("#next-page")
        assert page.locator("#list tbody tr").count() == 18
        page.select_option("[name=who]", "beta")
        page.click("#list th >> text=Score")
        page.click("#list th >> text=Score")
        page.reload()
        assert text_of(page, "#count").startswith("22 of 43")
        assert "70.0" in text_of(page, "#list tbody tr")
        page.click(".commonest a")
        page.wait_for_selector("#count:text-matches('^1 of 43')")


def test_a_deep_link_shows_all_of_an_attempt(browser, report):
    with visit(browser, report, "#task=calc&agent=beta") as page:
        shown = text_of(page, "#attempt[open]")
        parts = [
            "`add` subtracts.",
            "Reference",
            "30.0",
            "2 of 2 pass",
            "2 passed in 0.01s",
            "I will fix it.",
            "1 entry",
        ]
        assert [part for part in parts if part not in shown] == []
        assert "print(a)" in text_of(page, ".line:has(+ .finding)")
        assert text_of(page, ".line .keyword") == "def"
        page.click(".other-attempts >> text=beta #2")
        page.wait_for_selector("#attempt >> text=The patch is missing")
        page.click(".other-attempts >> text=alpha")
        page.wait_for_selector("#attempt >> text=The patch is empty")
        page.go_back()
        page.wait_for_selector("#attempt >> text=The patch is missing")


def test_the_keyboard_alone_reaches_every_attempt(browser, report):
    with visit(browser, report) as page:
        page.keyboard.type("/task-07")
        assert text_of(page, "#count").startswith("2 of 43")
        for key in ("Enter", "Enter"):
            page.keyboard.press(key)
        assert text_of(page, "#attempt[open] header p") == "alpha"
        page.keyboard.press("j")
        page.wait_for_selector("#attempt header p >> text=beta")
        page.keyboard.press("Escape")
        page.wait_for_selector("#attempt", state="hidden")
        assert "beta" in text_of(page, "#list tr:focus-within")


def test_it_fits_a_phone_and_follows_or_switches_the_theme(browser, report):
    with visit(browser, report, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        red = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(red) < 50
        page.click("#theme")
        assert page.evaluate(red) > 200


def test_hostile_text_is_shown_and_never_run(browser, tmp_path):
    failure = Failure(owner="agent", kind=HOSTILE, message=HOSTILE)
    task = Task(instance_id=HOSTILE + "\u202e", problem_statement=HOSTILE + "\u202e", reference=HOSTILE)
    finding = Finding(rule=HOSTILE, severity="minor", path=HOSTILE, line=1, message=f"`{HOSTILE}`", reproduce=HOSTILE)
    hostile = result(
        task,
        HOSTILE + "\x1b",
        attempt=Attempt(patch=patch("a.py", None, HOSTILE + "\n"), exit_reason=HOSTILE, failure=failure),
        verification=Verification(outcome="failed", log=HOSTILE, fail_to_pass=Tally(failed=[HOSTILE])),
        score=score(findings=[finding], explanation=HOSTILE, version=HOSTILE),
        custom={HOSTILE: Score(judge=HOSTILE, value=1)},
    )
    message = Message(role="assistant", content=HOSTILE, tool_calls=[ToolCall(id="1", name=HOSTILE, arguments=HOSTILE)])
    path = page_of(tmp_path, [hostile, result(task, "__proto__", score=score("rework", version=HOSTILE))], [message])
    with visit(browser, path, "#" + urlencode({"q": HOSTILE, "sort": "constructor", "page": "x"})) as page:
        page.click(".leaderboard a")
        page.wait_for_selector("#count:text-matches('^1 of 2')")
        page.click("#list tbody a")
        assert text_of(page, "#attempt[open]").count(HOSTILE) >= 12
        assert page.locator("img, #planted").count() == 0
        assert not set("\u202e\x1b") & set(page.inner_text("body"))


def test_a_huge_patch_and_a_full_page_say_what_they_leave_out(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "PAGE_BYTES", 1)
    path = page_of(tmp_path, [result("a", patch=patch("data.txt", None, "x\n" * 6000) + FIX), result("b")])
    with visit(browser, path, "#task=a&agent=alpha") as page:
        assert "more lines are left out" in text_of(page, "#attempt[open]")
        assert "return a + b" in text_of(page, "#attempt[open]")
        page.keyboard.press("j")
        page.wait_for_selector("#attempt >> text=no room for this attempt")


def test_a_page_of_charts_draws_curves_and_histograms_in_the_same_style(browser, tmp_path):
    curve = Series(HOSTILE, [Point(0, 0), Point(0.2, 0.7, HOSTILE, HOSTILE), Point(1, 1)], line=True)
    charts = [
        Plot("ROC", Axis("False"), Axis("True"), [curve], diagonal="chance"),
        Histogram.of("Scores", Axis("Score", 0, 100), {("Resolved", "blue"): [0, 99, 100], ("None", "red"): []}),
    ]
    write_charts_page(tmp_path / "sheet.html", HOSTILE, [HOSTILE], charts, [Table("T", "", ["a"], [[HOSTILE]])])
    with visit(browser, tmp_path / "sheet.html") as page:
        assert page.locator(".plot rect title").all_text_contents() == ["Resolved, 0 to 5: 1", "Resolved, 95 to 100: 2"]
        assert (page.locator("polyline").count(), page.locator("img").count()) == (1, 0)


def test_a_page_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(InputError, match="cannot write the page"):
        write_html([write_run(tmp_path / "run", [result(1)])], tmp_path)
