"""The page in real browsers, along the paths that readers take."""

import base64
import json
import re
import zlib
from itertools import combinations
from urllib.parse import urlencode

import pytest

from patchjudge.judge.builtin import BuiltinJudge
from patchjudge.records.attempt import Attempt
from patchjudge.records.audit import Audit, Problem
from patchjudge.records.errors import Failure, InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Counterexample, Finding
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.score import Cap, Deduction, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.text import Table
from patchjudge.records.verification import Check, Tally, Verification
from patchjudge.report import page_data, write_html
from patchjudge.report.charts import Axis, Histogram, Plot, Point, Series
from patchjudge.report.page import write_charts_page
from patchjudge.store import Run
from patchjudge.store.writer import Writer
from support.browser import chromium, visit
from support.firefox import firefox
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, patch
from support.runs import result, score, write_run

HOSTILE = "</script></title><img id=planted src=x onerror=alert(1)><!--\"'&{{7*7}}"
BETA = "beta+ v2"
LONG = "a-project__with-a-long-name-that-fits-no-phone-12345"
WEAK = Problem(flaw="weak", message="A mutant passes.", diff=WRONG_FIX.partition("\n")[2])
AUDIT = Audit(checked=["broken", "weak"], problems=[WEAK], mutants=3)
CALC = Task(instance_id="calc", problem_statement="`add` subtracts.", reference=FIX, audit=AUDIT)
PRINTING = FIXED.replace("    return a * 2", "    print(a)\n    return a * 2")
# Fourteen files come first, and `calc.py` has two sections.
SLOPPY = "".join(
    [
        *(patch(f"a{n:02}.txt", "old\n", "né\r\n") for n in range(14)),
        patch("calc.py", BUGGY, FIXED),
        patch("calc.py", FIXED, PRINTING),
    ]
)
LATIN_1 = patch("calc.py", BUGGY, FIXED + "# é\n").encode("latin-1")
PROOF = Finding(
    rule="changed-behaviour",
    severity="blocker",
    path="calc.py",
    line=2,
    message="On `add(0, 0)`, it differs.",
    reproduce="python - <<'END'\nassert add(3, 0) == 3\nEND",
    counterexample=Counterexample(input="add(3, 0)", base="gives `3`", reference="gives `3.0`", patch="gives `0`"),
)
EDIT = json.dumps({"command": "sed -i 's/-/+/' calc.py\necho \"done\""})
CONVERSATION = [
    Message(role="user", content="Fix it."),
    Message(
        role="assistant", content="I will look.\n\n```bash\ncat calc.py\n```", usage=Usage(input_tokens=90, cost=0.25)
    ),
    Message(
        role="assistant",
        content="",
        tool_calls=[ToolCall(id="1", name="bash", arguments=EDIT)],
        usage=Usage(input_tokens=120, cost=0.5),
    ),
    Message(role="tool", content="done", tool_call_id="1"),
]


def page_of(folder, results, conversation=()):
    run = write_run(folder / "run", results)
    with Writer.reopen(run.path) as writer:
        for message in conversation:
            writer.conversation(run.plan[0]).append(message)
    write_html([Run.open(run.path)], folder / "page.html")
    return folder / "page.html"


def judged(agent, text, verification):
    saved = BuiltinJudge(Settings()).score(Evidence(CALC, text.encode(), verification))
    attempt = Attempt(patch=text, usage=Usage(cost=0.75))
    return result(CALC, agent, attempt=attempt, verification=verification, score=saved.replace(version="1"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    checks = [Check(name="behaviour", state="done")]
    tested = Verification(outcome="passed", log="2 passed in 0.01s", fail_to_pass=Tally(passed=2), checks=checks)
    old = score("minor", deductions=[Deduction(cause="new-logic", points=20), Deduction(cause="core-files", points=10)])
    failed = score(
        "rework", deductions=[Deduction(cause="tests-failed", points=70)], cap=Cap(limit=49, cause="tests-failed")
    )
    sure = score(p_correct=0.8, evidence_level="tested", how_sure="How sure: likely right.")
    cheap = Attempt(patch=FIX, usage=Usage(cost=0.25))
    results = [
        judged(BETA, SLOPPY, tested),
        result(CALC, BETA, patch=None, tests=None, score=Score.unscored("builtin", "capture_failed")),
        result(CALC, "alpha", score=sure),
        result(CALC, "gamma", patch=FIX.replace("diff --git a/calc.py b/calc.py\n", ""), score=old),
        judged("gamma", WRONG_FIX, tested.replace(findings=(PROOF,))),
        judged("gamma", WRONG_FIX, None),
        result(CALC, "gamma", patch=LATIN_1, tests="failed", score=failed),
        result(LONG, "alpha", patch="", tests="failed", score=failed),
        result(LONG, BETA, score=sure),
        *(result(f"task-{n:02}", "alpha", attempt=cheap, score=sure) for n in range(20)),
        *(result(f"task-{n:02}", BETA, tests="failed", score=failed) for n in range(20)),
    ]
    return page_of(tmp_path_factory.mktemp("page"), results, CONVERSATION)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def text_of(page, selector):
    return " ".join(page.locator(f".screen:not([hidden]) {selector}").first.inner_text().split())


def wait_for(page, selector, text=""):
    page.locator(f".screen:not([hidden]) {selector}", has_text=text).first.wait_for()


def go(page, screen, **keys):
    page.evaluate("address => { location.hash = address }", urlencode(keys))
    page.wait_for_selector(f"#{screen}-screen")


def saved(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path().read_bytes()


def colours_in(pdf):
    """The colours that a PDF fills with, from 0 to 255."""
    streams = re.findall(rb"/FlateDecode.*?stream\r?\n(.*?)endstream", pdf, re.DOTALL)
    drawing = b" ".join(zlib.decompressobj().decompress(stream) for stream in streams)
    fills = re.findall(rb"([\d.]+) ([\d.]+) ([\d.]+) rg", drawing)
    return {tuple(round(255 * float(part)) for part in fill) for fill in fills}


VIOLET = (0x8A, 0x6F, 0xC9)
"""On this overview only a legend has it, as a background, which browsers do not print unless a page asks."""


def test_the_overview_tells_the_story_leads_to_the_reasons_and_prints(browser, report):
    with visit(browser, report, color_scheme="dark") as page:
        assert "“alpha” ranks first with 95.5% mergeable (21 of 22" in text_of(page, ".lead")
        assert "22 patches rated merge, expect about 80%" in text_of(page, ".trust")
        rows = [row.locator(".count").all_inner_texts() for row in page.locator(".leaderboard tbody tr:has(th)").all()]
        assert rows == [["21", "not run", "0", "0", "21", "0"], list("200110"), list("210101")]
        assert page.locator("figure h2").all_inner_texts()[:2] == [
            "Cost against mergeable",
            "Passing against mergeable",
        ]
        assert "Some costs are missing" in text_of(page, "figure")
        assert VIOLET in colours_in(page.pdf())

        page.click(".leaderboard td.shown_wrong a")
        wait_for(page, ".count", "1 of 49")
        page.go_back()
        page.click(f".leaderboard th a >> text={BETA}")
        assert "In all $0.75, known for 1 of 23 attempts" in text_of(page, ".facts")
        passing, everything = (each.locator("a").all_inner_texts() for each in page.locator(".losses").all())
        assert "debug-statement" in passing and everything[0] == "tests-failed" and "tests-failed" not in passing
        page.click(".losses >> text=debug-statement")
        wait_for(page, ".count", "1 of 49")
        assert page.input_value("#who") == BETA


def test_an_attempt_explains_its_points_and_gives_its_patch(browser, report):
    with visit(
        browser, report, "#task=calc&agent=beta+%20v2", permissions=["clipboard-read", "clipboard-write"]
    ) as page:
        assert "major finding" in text_of(page, ".why") and "debug-statement" in text_of(page, ".why")
        page.click(".deductions li:has-text('debug-statement') a")
        assert "print(a)" in text_of(page, ".line:has(+ .finding:focus)")
        assert page.locator(".file:not([open])").count() == 2
        assert saved(page, ".patch >> text=Download") == SLOPPY.encode()
        page.click(".patch >> text=Copy")
        wait_for(page, "button", "Copied")
        assert page.evaluate("navigator.clipboard.readText()") == SLOPPY

        page.click("summary >> text=Conversation")
        page.click(".facts >> text=step 2")
        step = "Step 2 edits calc.py 120 tokens · $0.50, and $0.75 so far bash sed -i 's/-/+/' calc.py echo \"done\""
        assert text_of(page, ".message:focus") == step
        assert text_of(page, ".message.assistant .prose + pre") == "cat calc.py"
        assert all(part in text_of(page, ".content") for part in ("`add` subtracts.", "2 of 2 pass", "2 passed in"))

        go(page, "attempt", task="calc", agent="gamma", attempt=2)
        assert text_of(page, ".results") == "The base gives 3 The reference gives 3.0 This patch gives 0"
        page.click("text=Copy the script")
        wait_for(page, ".proof button", "Copied")
        assert page.evaluate("navigator.clipboard.readText()") == PROOF.reproduce

        go(page, "attempt", task="calc", agent="gamma")
        wait_for(page, ".deductions", "new-logic It adds code")
        go(page, "attempt", task="calc", agent="gamma", attempt=3)
        assert re.fullmatch(r"(It|The|Names) .+\.", text_of(page, ".deductions .notes li"))
        go(page, "attempt", task="calc", agent="gamma", attempt=4)
        wait_for(page, ".why", "tests fail with the patch")
        assert page.locator(".patch").first.locator("button").all_inner_texts() == ["Download"]
        assert saved(page, ".patch >> text=Download") == LATIN_1


def test_a_comparison_leads_to_its_tasks_with_both_patches_side_by_side(browser, report):
    with visit(browser, report, "#view=compare") as page:
        assert re.match(
            r"Mergeable ahead \+.* better on 21 and worse on 1", text_of(page, "#differences > :nth-child(2)")
        )
        page.click("#swap")
        wait_for(page, "#differences .pill", "behind")
        reverse = text_of(page, "#differences > :nth-child(2)")
        assert re.match(
            r"Mergeable behind -.*\(-.* to -.* better on 1 and worse on 21 Better on 1 Worse on 21", reverse
        )
        page.click("#mergeable-better")
        wait_for(page, ".count", "1 of 22")
        page.click(".list a")
        wait_for(page, "h1", LONG)
        assert (page.input_value("#left"), page.input_value("#right")) == (BETA, "alpha")
        left, right = (each.bounding_box() for each in page.locator(".patch").all())
        assert left["y"] == right["y"] and "The patch is empty" in text_of(page, ".patch:last-child")

        go(page, "tasks", view="tasks", q="weak")
        wait_for(page, ".count", "1 of 22")
        page.click(".list a")
        assert re.match(r"weak A mutant passes\..*\+ return a \* b", text_of(page, ".finding.amber"))
        group = "90.0 mergeable alpha 70.0 clean-up gamma 2 equal patches · the same change as the reference"
        assert text_of(page, ".groups li:has-text('alpha')").startswith(group)
        page.click(".groups li:has-text('gamma #2') >> text=Right")
        page.reload()
        wait_for(page, ".patch:last-child", "a * b")
        page.select_option("#left", f"{BETA} #2")
        wait_for(page, ".patch:first-child", "The patch is missing")


def test_the_address_holds_the_view_and_a_bad_one_says_so(browser, report):
    with visit(browser, report, "#view=attempts", viewport={"width": 1280, "height": 500}) as page:
        page.click("#attempts-Next")
        wait_for(page, ".count", "49 of 49 attempts, page 2 of 2")
        page.select_option("#who", BETA)
        for order in ("ascending", "descending"):
            page.click(".list th >> text=Score")
            wait_for(page, f"[aria-sort={order}]")
        page.reload()
        wait_for(page, ".count", "23 of 49")
        assert LONG in text_of(page, ".list tbody tr")
        page.click("nav >> text=Tables")
        page.click("nav >> text=Attempts")
        wait_for(page, ".count", "23 of 49")

        last = page.locator(".list a").last
        last.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        last.click()
        wait_for(page, "h1:focus", "calc")
        page.go_back()
        wait_for(page, ".list a:focus", "calc")
        assert page.evaluate("scrollY") == place > 0

        bad = [{"who": "delta"}, {"first": "constructor"}, {"task": "calc", "agent": "alpha", "attempt": 9}]
        for keys in [*bad, {"task": "calc", "left": "nobody"}, {"sort": "Colour"}, {"whom": "alpha"}]:
            go(page, "bad-link", **keys)
            wait_for(
                page, ".lead", "whom" if "whom" in keys else "no such" if "attempt" in keys else [*keys.values()][-1]
            )


def test_a_phone_and_a_keyboard_reach_everything(browser, report):
    with visit(browser, report, viewport={"width": 400, "height": 700}, color_scheme="dark") as page:
        red = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
        assert page.evaluate(red) < 50
        page.click("#theme")
        assert page.evaluate(red) > 200

        page.keyboard.press("/")
        wait_for(page, "#search:focus")
        page.keyboard.type("phone")
        wait_for(page, ".count", "2 of 49")
        for key in ("Enter", "Enter"):
            page.keyboard.press(key)
        wait_for(page, "h1:focus", LONG)
        page.keyboard.press("j")
        wait_for(page, ".view-header", BETA)
        page.keyboard.press("Escape")
        wait_for(page, ".list tr:focus-within", BETA)

        cut = """[...document.querySelectorAll('html, .screen :is(td, th, h1, .card)')]
            .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.innerText.slice(0, 80))"""
        views = {name: {"view": name} for name in ("overview", "attempts", "tasks", "compare")}
        views |= {"agent": {"agent": BETA}, "task": {"task": LONG}, "attempt": {"task": "calc", "agent": BETA}}
        for screen, keys in views.items():
            go(page, screen, **keys)
            assert (screen, page.evaluate(cut)) == (screen, [])


def test_hostile_text_is_shown_and_never_run(browser, tmp_path):
    failure = Failure(owner="agent", kind=HOSTILE, message=HOSTILE)
    audit = Audit(problems=[Problem(flaw="weak", message=HOSTILE, diff=f"\n\n+{HOSTILE}")])
    task = Task(instance_id=HOSTILE + "\u202e", problem_statement=HOSTILE + "\u202e", reference=HOSTILE, audit=audit)
    example = Counterexample(input=HOSTILE, base=HOSTILE, reference=HOSTILE, patch=HOSTILE)
    finding = Finding(
        rule=HOSTILE, severity="minor", path=HOSTILE, message=f"`{HOSTILE}`", reproduce=HOSTILE, counterexample=example
    )
    hostile = result(
        task,
        HOSTILE + "\x1b",
        attempt=Attempt(patch=patch("a.py", None, HOSTILE + "\n"), exit_reason=HOSTILE, failure=failure),
        verification=Verification(outcome="failed", log=HOSTILE, fail_to_pass=Tally(failed=[HOSTILE])),
        score=score(findings=[finding], explanation=HOSTILE, version=HOSTILE, how_sure=HOSTILE),
        custom={HOSTILE: Score(judge=HOSTILE, value=1)},
    )
    calls = [
        ToolCall(id="1", name=HOSTILE, arguments=each) for each in (HOSTILE, json.dumps({HOSTILE: 1, "": HOSTILE}))
    ]
    results = [hostile, result(task, "__proto__", score=score("rework", version=HOSTILE))]
    path = page_of(tmp_path, results, [Message(role="assistant", content=HOSTILE, tool_calls=calls)])
    with visit(browser, path, "#" + urlencode({"who": HOSTILE})) as page:
        steps = {
            "overview": "#bad-link-screen a",
            "agent": ".leaderboard th a",
            "attempts": ".losses a",
            "attempt": ".list a",
            "task": "#others",
            "tasks": "#up",
            "compare": "nav >> text=Compare",
        }
        for screen, link in steps.items():
            page.click(link)
            page.wait_for_selector(f"#{screen}-screen")
            shown = page.inner_text("body")
            assert shown.count(HOSTILE) >= (20 if screen == "attempt" else 1)
            assert not set("\u202e\x1b") & set(shown)
            assert page.locator("img, #planted").count() == 0


def test_a_huge_patch_and_a_full_page_say_what_they_leave_out(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "PAGE_BYTES", 1)
    monkeypatch.setattr("patchjudge.report.page_diff.MOST_LINES", 50)
    monkeypatch.setattr("patchjudge.report.page_diff.MOST_BYTES", 200)
    late = score(findings=[Finding(rule="long-line", severity="minor", path="data.txt", line=59, message="Too far.")])
    path = page_of(tmp_path, [result("a", patch=patch("data.txt", None, "x\n" * 60) + FIX, score=late), result("b")])
    with visit(browser, path, "#view=attempts&task=a&agent=alpha") as page:
        parts = ("more lines are left out", "return a + b", "line 59: Too far.", "too large to save")
        assert all(part in text_of(page, ".patch") for part in parts)
        page.keyboard.press("j")
        wait_for(page, ".card", "no room for these details")
        go(page, "task", task="b")
        wait_for(page, ".card", "no room for these details")


def test_a_page_of_charts_opens_on_its_answers_and_crowded_labels_stay_apart(browser, tmp_path):
    curve = Series(HOSTILE, [Point(0, 0), Point(0.2, 0.7, HOSTILE, HOSTILE), Point(1, 1)], line=True)
    crowd = Series("", [Point(0.9 + n % 4 / 90, 0.9 + n // 4 / 90, str(n + 1)) for n in range(16)])
    charts = [
        Plot("ROC", Axis("False"), Axis("True"), [curve, crowd], diagonal="chance"),
        Histogram.of("Scores", Axis("Score", 0, 100), {("Resolved", "blue"): [0, 99, 100], ("None", "red"): []}),
    ]
    path, tables = tmp_path / "sheet.html", [Table("T", "", ["a"], [[HOSTILE]])]
    write_charts_page(path, HOSTILE, [("Is it good?", HOSTILE)], [HOSTILE], charts, tables)
    with visit(browser, path) as page:
        assert text_of(page, "h1 + .card dl") == f"Is it good? {HOSTILE}"
        assert page.locator("svg > rect > title").all_text_contents() == [
            "Resolved, 0 to 5: 1",
            "Resolved, 95 to 100: 2",
        ]
        assert (page.locator("polyline").count(), page.locator("img").count()) == (1, 0)
        boxes = page.eval_on_selector_all(".label", "all => all.map((each) => each.getBoundingClientRect().toJSON())")
        assert len(boxes) == 17
        for one, other in combinations(boxes, 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            assert across <= 0 or abs(one["top"] - other["top"]) > 0.85 * one["height"]


def test_the_same_paths_in_firefox(report, tmp_path):
    with firefox(tmp_path / "profile") as tab:
        tab.open(report.as_uri())
        tab.wait_for("nav [aria-current=page]", "Overview")
        assert VIOLET in colours_in(base64.b64decode(tab.send("browsingContext.print", context=tab.tab)["data"]))
        tab.click(".leaderboard th a", BETA)
        tab.click(".losses a", "debug-statement")
        tab.click(".list a", "calc")
        tab.click(".deductions a", "calc.py")
        tab.wait_for(".line:has(+ .finding:focus)", "print(a)")
        tab.click(".patch button", "Copy")
        tab.wait_for(".patch button", "Copied")
        tab.click("#others")
        tab.click(".groups a", "gamma #2")
        tab.wait_for(".results", "gives 0")
        tab.click("nav a", "Compare")
        tab.click("#mergeable-worse")
        tab.click(".list a", LONG)
        tab.wait_for(".patch", "The patch is empty")
        tab.call("() => history.back()")
        tab.wait_for(".pager", "1 of 22")
        tab.press("/")
        tab.wait_for("#search:focus")
        tab.call("() => { location.hash = 'agent=nobody' }")
        tab.wait_for("#bad-link-screen", "no agent named “nobody”")


def test_a_page_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(InputError, match="cannot write the page"):
        write_html([write_run(tmp_path / "run", [result(1)])], tmp_path)
