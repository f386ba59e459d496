"""Time a report's page in Chromium, beside an empty page in the same browser.

Processor time is that of all the browser's processes together, and depends less on what else the machine is doing.

patchjudge report RUN --html page.html
python benchmarks/page.py page.html
"""

import shutil
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import CDPSession, Page, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
REPEATS = 5


def drawn(page: Page, selector: str) -> None:
    page.wait_for_selector(selector, state="attached")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def click(selector: str) -> Callable[[Page], None]:
    return lambda page: page.dispatch_event(selector, "click")


def processor_seconds(session: CDPSession) -> Counter[int]:
    return Counter({each["id"]: each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"]})


def main() -> None:
    path = Path(sys.argv[1]).resolve()
    steps = {
        "empty page": (lambda page: page.goto("data:text/html,<p>"), "p"),
        "open the report": (lambda page: page.goto(path.as_uri()), "nav [aria-current=page]"),
        "show an agent": (click(".leaderboard th a"), ".losses"),
        "compare two": (click("nav [data-screen=compare]"), "#differences"),
        "show a task": (click(".list a"), ".groups"),
        "list attempts": (click("nav [data-screen=attempts]"), "#attempts-screen .list"),
        "search": (lambda page: page.fill("#search", "1"), "#attempts-screen .list"),
        "show an attempt": (click(".list a"), ".headline"),
    }
    seconds, work = defaultdict(list), defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        session = browser.new_browser_cdp_session()
        for _ in range(REPEATS):
            page = browser.new_page()
            for name, (act, selector) in steps.items():
                before, started = processor_seconds(session), time.perf_counter()
                act(page)
                drawn(page, selector)
                seconds[name].append(time.perf_counter() - started)
                work[name].append((processor_seconds(session) - before).total())
            rows = page.text_content("#overview-screen .subtitle")
            page.close()
    print(f"{path.stat().st_size / 1e6:.1f} MB; {rows}")
    for name, times in seconds.items():
        ratio = statistics.median(times) / statistics.median(seconds["empty page"])
        clock = f"{statistics.median(times):.2f} s by the clock ({ratio:.1f} times the empty page)"
        print(f"{name:<16} {statistics.median(work[name]):.2f} s of processor time, {clock}")


if __name__ == "__main__":
    main()
