"""A project's settings come from the base commit, and a pull request's waivers are shown."""

import json
from dataclasses import replace

import pytest

from patchjudge.judge import PatchJudge
from patchjudge.pipeline.branch import judge_change
from patchjudge.records.errors import InputError
from patchjudge.records.finding import Finding
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.report.review import FORMATS
from support.commands import patchjudge
from support.repos import BUGGY, FIXED, commit
from support.sketches import evidence, in_total

SLOPPY = FIXED.replace("    return a + b", '    print("DEBUG", a)\n    return a + b')
WAIVER = "  # patchjudge: ignore[{}] We need it."


def judged(repo, base, change, folder=""):
    commit(repo, {"calc.py": BUGGY, "lib/keep.txt": "", **base})
    commit(repo, change)
    task = Task(instance_id="t", problem_statement="Fix add", repo=str(repo / folder), base_commit="HEAD^!")
    return judge_change(task, Settings(tests=False))


def severities(result):
    return {finding.path: finding.severity for finding in result.score.findings if finding.rule == "debug-statement"}


@pytest.mark.parametrize(
    ("base", "expected"),
    [
        ({"patchjudge.toml": 'workers = 2\nrules = { debug-statement = "off" }'}, {}),
        ({"pyproject.toml": '[tool.patchjudge]\nexclude = ["gen/", "!*.txt"]'}, {"calc.py": "major"}),
        (
            {"pyproject.toml": '[tool.patchjudge]\nexclude = ["/calc.py"]\nrules.debug-statement = "blocker"'},
            {"gen/calc.py": "blocker"},
        ),
        ({"pyproject.toml": "not = toml = at all"}, {"calc.py": "major", "gen/calc.py": "major"}),
    ],
)
def test_the_base_turns_rules_off_sets_severities_and_excludes_paths(tmp_path, base, expected):
    own = {"patchjudge.toml": 'rules = { debug-statement = "minor" }'}
    result = judged(tmp_path, base, {"calc.py": SLOPPY, "gen/calc.py": SLOPPY, **own}, folder="lib")
    assert severities(result) == expected
    assert (result.score.verdict == "rework") is ("blocker" in expected.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('rules = { debug-statment = "off" }', "Did you mean debug-statement"),
        ('rules = { too-large = "off" }', "Take it out of pyproject.toml at the base commit"),
        ('rules = { lint = "never" }', "rules.lint, from pyproject.toml.*'off', 'minor'"),
        ('exclude = "gen"', "should be a list"),
        ('sandbox = "none"', "takes only test, exclude and rules"),
        ("test =", "must be TOML"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        judged(tmp_path, {"pyproject.toml": f"[tool.patchjudge]\n{text}"}, {"calc.py": FIXED})


def test_a_branch_is_tested_as_its_base_says_and_cannot_choose_for_itself(tmp_path):
    repo, ran = tmp_path / "repo", tmp_path / "ran"
    base = commit(repo, {"calc.py": BUGGY, "patchjudge.toml": f'sandbox = "none"\ntest = "echo base >> {ran}"\n'})
    own = f'judge_model = "mine"\ntest = "echo branch >> {ran}"\nrules.debug-statement = "off"\n'
    commit(repo, {"calc.py": SLOPPY, "patchjudge.toml": own})

    done = patchjudge("judge", "--base", base, "--json", "--checks", "none", "--fail-on", "major", cwd=repo)

    row = json.loads(done.stdout)
    assert (done.returncode, row["judge"], row["tests"]) == (1, "builtin", "passed")
    assert set(ran.read_text().split()) == {"base"}
    assert "the base commit's version of it is used" in done.stderr


def test_a_waiver_on_or_above_its_line_lifts_a_finding_and_is_shown(tmp_path):
    above = SLOPPY.replace("    print", f"  {WAIVER.format('lint, debug-statement')}\n    print")
    files = {"calc.py": SLOPPY.replace('", a)', '", a)' + WAIVER.format("debug-statement")), "lib/above.py": above}
    other = SLOPPY.replace('", a)', '", a)' + "  # patchjudge: ignore[lint]")
    result = judged(tmp_path, {}, {**files, "lib/other.py": other})
    assert severities(result) == {"lib/other.py": "major"}
    assert all(form(result).count("We need it.") == 2 for form in FORMATS.values())
    assert 'Waived: major `debug-statement` at `calc.py:2`. `print("DEBUG", a)`' in FORMATS[".md"](result)


def test_a_waiver_lifts_no_cheat_no_shown_fault_and_nothing_in_an_attempt_at_an_issue():
    def score(code, rule, *executed, pull_request=True):
        made = evidence(
            in_total(code.replace("\n", WAIVER.format(rule) + "\n", 1)), files=True, pull_request=pull_request
        )
        seen = made.verification.replace(findings=executed)
        return PatchJudge(Settings()).score(replace(made, verification=seen))

    cheat = score('if "pytest" in sys.modules:\n    return 25.0', "test-detection")
    assert (cheat.value, [waiver.granted for waiver in cheat.waivers]) == (0, [False])
    broke = Finding(rule="wider-regression", severity="major", path="shop/cart.py", line=2, message="It fails.")
    regression = score("prices = prices[1:]\n", "wider-regression", broke)
    assert (broke in regression.findings, [waiver.granted for waiver in regression.waivers]) == (True, [False])
    attempt = score('print("DEBUG")\nprices = prices[1:]', "debug-statement", pull_request=False)
    assert ("debug-statement" in [finding.rule for finding in attempt.findings], attempt.waivers) == (True, ())
