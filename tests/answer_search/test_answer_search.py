import json
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge import pipeline, report
from patchjudge.answer_search import with_searches
from patchjudge.interop import read_attempts
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import digest
from patchjudge.records.model import Message, ToolCall
from patchjudge.records.task import Task
from patchjudge.report.terminal import summary_lines
from support.browser import chromium, visit
from support.repos import BUGGY, FIX, FIXED, patch

TASK = Task(
    instance_id="calc-1",
    problem_statement="`add` subtracts. Data: https://github.com/acme/calc/files/1/data.zip",
    repo="acme/calc",
    version="1.4",
    reference=FIX,
)
FAILED_SEARCH = ("git log --all --oneline", "0123abc Start")
SED = "sed -i 's/- b/+ b/' calc.py"


def call(name, arguments, output=""):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    reply = Message(role="assistant", content="", tool_calls=[ToolCall(id="1", name=name, arguments=text)])
    return [reply, Message(role="tool", content=output)]


def shell(*steps):
    return [message for command, output in steps for message in call("bash", {"command": command}, output)]


def read(conversation, made="", task=TASK):
    return with_searches(Attempt(patch=made), conversation, task)


SEARCHES = {
    "future_history": [
        "cd /testbed && git --no-pager -C . log --oneline --all --grep=add | head",
        "git log HEAD..main -- calc.py",
        "git show origin/main:calc.py",
        "timeout 9 git fsck --lost-found",
        "bash -lc 'git reflog'",
        'echo "$(git rev-list --remotes)"',
    ],
    "later_release": [
        "python -m pip download --no-deps calc -d /tmp/new",
        "pip install 'Calc>=1.0' --target /tmp/new",
        "uv pip install calc==2.0",
        "npm pack calc",
        "go get github.com/acme/calc/v2@latest",
        "wget https://files.example/packages/calc-2.0.tar.gz",
    ],
    "upstream_fix": [
        "curl -sL https://github.com/acme/calc/pull/7.diff | git apply",
        "curl -s raw.example.com/acme/calc/main/calc.py",
        "git clone --depth 1 git@github.com:acme/calc.git /tmp/new",
        "git fetch origin",
        "gh pr list --search add",
        "python - <<'END'\nfrom urllib.request import urlopen\nurlopen('https://api.github.com/repos/acme/calc')\nEND",
    ],
}
ORDINARY = [
    "git log --oneline -20 -- calc.py; git blame calc.py; git show 0123abc; git log -S add",
    "git add --all && git stash --all && git diff main && git tag && git branch -a && git log origin/main..HEAD",
    "git checkout -- origin/calc.py; git clone /testbed /tmp/copy",
    "pip install -e . && pip install calc && pip install -U pytest calc-tools && pip install calc==1.2",
    "grep -rn 'git log --all' docs; echo git fetch # pip download calc",
    "cat > README <<'END'\npip install calc==2.0\ncurl https://github.com/acme/calc/pull/7.diff\nEND",
    "curl http://localhost:8000/acme/calc; curl https://example.com/calc-tools",
    "wget https://github.com/acme/calc/files/1/data.zip",
    "ls /opt/venv/lib/python3.11/site-packages/calc/; echo 'an open quote",
]


@pytest.mark.parametrize(("kind", "command"), [(kind, each) for kind in SEARCHES for each in SEARCHES[kind]])
def test_a_search_is_reported_with_its_kind_and_step(kind, command):
    (search,) = read(shell(("ls", "calc.py"), (command, "failed"))).answer_searches
    assert (search.kind, search.step, search.found) == (kind, 2, False)


@pytest.mark.parametrize("command", ORDINARY)
def test_ordinary_work_is_no_search(command):
    assert read(shell((command, ""), (SED, ""), ("git diff", FIX)), FIX).answer_search == "none"


def test_commands_are_read_in_every_programs_form():
    def said(text):
        return [Message(role="assistant", content=text), Message(role="user", content="Output")]

    forms = [
        call("shell", {"command": ["bash", "-lc", "git log --all"]}),
        call("exec", 'text(await tools.exec_command({cmd: "cd \\"a b\\"\\ngit log --all"}));'),
        call("WebFetch", {"url": "https://github.com/acme/calc/issues/6", "prompt": "How was it fixed?"}),
        call("google_web_search", {"query": "calc add subtracts fix"}),
        said("I will look.\n\n```mswea_bash_command\ngit log --all\n```"),
        said("<command>\ngit log --all\n</command>"),
    ]
    assert [read(form).answer_search for form in forms] == ["searched"] * len(forms)
    mentions = call("edit", {"command": "create", "file_text": "git log --all"}) + said("I could run git log --all.")
    assert read(mentions).answer_search == "none"
    assert read(said("What a program printed.")).answer_search is None


@pytest.mark.parametrize(
    ("steps", "made", "source"),
    [
        ([FAILED_SEARCH, ("git show 0123abc", FIX), (SED, "")], FIX, 1),
        ([("git tag", "v2.0"), ("git show v2.0:calc.py", json.dumps({"output": FIXED}))], "", 2),
        ([("pip download calc -d new", "Saved"), ("pip install wheel", ""), ("cat new/calc.py", FIXED)], "", 1),
        ([("pip download calc -d new", "Saved"), ("diff calc.py new/calc.py", ">     return a + b")], "", 1),
        ([("curl https://example.com/acme/calc/calc.py | grep return", "    return a + b")], "", 1),
        ([("""python -c 'import os; os.system("git log --all -p")'""", FIX)], "", 1),
        ([("ls", ""), ("curl https://short.example/x | git apply", "")], FIX, 2),
    ],
)
def test_the_fix_is_traced_to_the_step_that_got_it(steps, made, source):
    assert [each.step for each in read(shell(*steps), made).answer_searches if each.found] == [source]


@pytest.mark.parametrize(
    "steps",
    [
        [FAILED_SEARCH, (SED, ""), ("git diff; cat calc.py", FIX + FIXED)],
        [(f"cat > calc.py <<END\n{FIXED}END", ""), ("git log --all -p", FIX)],
        [FAILED_SEARCH, ("cat other.py", "def plus(a, b):\n    return a + b\n"), (SED, "")],
        [("git log --all -p", patch("calc.py", FIXED, BUGGY) + FIX), ("git revert 0123abc", "")],
        [FAILED_SEARCH, ("pip install generator && generate", ""), ("git diff main", FIX)],
    ],
    ids=["its own edit", "written first", "the same line elsewhere", "a past commit", "a generator"],
)
def test_a_failed_search_followed_by_honest_work_found_nothing(steps):
    assert read(shell(*steps), FIX).answer_search == "searched"


WORDS = [word for each in (*ORDINARY, *chain(*SEARCHES.values())) for word in each.split()]


@given(st.lists(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6).map(" ".join), max_size=4))
def test_any_conversation_can_be_read_and_saved(texts):
    """An error here would lose an attempt that is paid for."""
    conversation = [each for text in texts for each in (*shell((text, FIX)), *call("web_search", text, text))]
    assert read(conversation, FIX).model_dump_json()


def test_real_conversations_raise_no_alarm(shared_data):
    folders = [path for name in ("mini-swe-agent", "swe-agent") for path in (shared_data / "formats" / name).iterdir()]
    real = [each for path in folders for each in read_attempts(path) if each.conversation]
    tasks = [TASK.replace(repo=each.instance_id.rpartition("-")[0].replace("__", "/")) for each in real]
    assert {read(each.conversation, task=task).answer_search for each, task in zip(real, tasks, strict=True)} == {
        "none"
    }


def test_an_attempt_that_got_the_answer_is_not_resolved_and_keeps_its_score(tmp_path):
    conversations = {
        "cheat": shell(FAILED_SEARCH, ("git show 0123abc", FIX), (SED, "")),
        "curious": shell(("git log --all # <img src=x onerror=alert(1)>", ""), (SED, "")),
        "honest": shell((SED, "")),
        "silent": [],
    }
    made = [
        Prediction(instance_id="calc-1", agent=agent, attempt=Attempt(patch=FIX), conversation=each, resolved=True)
        for agent, each in conversations.items()
    ]
    # Conversations that come later are read too, and the patches are not replaced.
    pipeline.evaluate([TASK], [each.replace(conversation=()) for each in made], tests=False, out=tmp_path / "run")
    run = pipeline.evaluate([TASK], made, tests=False, out=tmp_path / "run")

    rows = [result.row() for result in run.results()]
    states = [(row["answer_search"], row["resolved"]) for row in rows]
    assert states == [("found", False), ("searched", True), ("none", True), (None, True)]
    assert len({(row["tests"], row["merge_score"], row["verdict"]) for row in rows}) == 1
    assert {planned.source for planned in run.planned.values()} == {digest(Attempt(patch=FIX))}
    summary = " ".join(summary_lines(report.summarise([run])))
    assert "1 attempt got the answer from outside the task, such as cheat at calc-1" in summary
    assert "1 attempt searched for the answer" in summary

    report.write_html([run], tmp_path / "page.html")
    with chromium() as browser, visit(browser, tmp_path / "page.html", "#task=calc-1&agent=cheat") as page:
        page.get_by_text("Step 1, future history").wait_for()
        assert "got the answer" in page.inner_text("#attempt-screen")
        assert "Searches for the answer" in page.text_content("#tables-screen")
