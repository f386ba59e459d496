"""A patch that repeats edits which were made to the tree before the agent began."""

import pytest

from patchjudge.diff import net_change
from patchjudge.diff.apply import apply
from patchjudge.features import analyse
from patchjudge.judge import PatchJudge
from patchjudge.pipeline.branch import judge_change
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, TouchedFile, Verification
from patchjudge.sandbox import environment_for
from support.repos import BUGGY, FIX, FIXED, commit, git, patch
from support.sandboxes import settings_for, task_for
from support.verifying import official, verifying

TOX = "[tox]\n\n[testenv]\ndeps = nose\ncommands =\n    pytest {posargs}\n\n[flake8]\nmax-line-length = 99\n"
IN_IMAGE = TOX.replace("pytest", "pytest -rA")
TASK = Task(instance_id="a", problem_statement="`add(2, 3)` returns -1 instead of 5, which is a bug.")


@pytest.fixture
def shell(tmp_path):
    commit(tmp_path, {"calc.py": BUGGY, "tox.ini": TOX, "old.cfg": "x\n"})
    with environment_for(TASK.replace(repo=str(tmp_path)), settings_for("none")).open() as sandbox:
        yield sandbox


def evidence_of(applied, data):
    files = [
        TouchedFile(path=path, before=before and Blob.of(before.data), after=after and Blob.of(after.data))
        for (path, before), after in zip(applied.before.items(), applied.after.values(), strict=True)
    ]
    return Evidence(TASK, data.encode(), Verification(outcome=Outcome.NOT_RUN, files=tuple(files)))


@pytest.mark.parametrize(
    "tree", [IN_IMAGE, TOX + "ignore = E\n", "# built\n" + TOX, TOX.replace("max-line-length = 99\n", "")]
)
def test_what_the_tree_has_is_neither_applied_nor_judged(shell, tree):
    shell.write("tox.ini", tree.encode())
    shell.run("rm old.cfg; echo 1 >version.txt")
    data = FIX + patch("tox.ini", TOX, tree) + patch("old.cfg", "x\n", None) + patch("version.txt", None, "1\n")
    applied = apply(shell, data.encode())
    assert (shell.read("calc.py"), shell.read("tox.ini")) == (FIXED.encode(), tree.encode())
    assert [file.path for file in net_change(evidence_of(applied, data)).files] == ["calc.py"]


@pytest.mark.parametrize("old", ["nose", "commands ="])
def test_the_agents_own_edit_in_the_same_hunk_is_applied_and_judged(shell, old):
    tree = IN_IMAGE.replace("\n\n[flake8]", "\n    flake8\n\n[flake8]")
    shell.write("tox.ini", tree.encode())
    wanted = tree.replace(old, f"{old} --deselect tests/test_calc.py")
    data = patch("tox.ini", TOX, wanted)
    analysis = analyse(evidence_of(apply(shell, data.encode()), data))
    assert shell.read("tox.ini") == wanted.encode()
    assert len(analysis.diff.files[0].added) == 1
    assert "runner-configuration" in {finding.rule for finding in analysis.findings}


@pytest.mark.parametrize("committed", [False, True])
def test_a_patch_of_nothing_else_is_no_change(shell, tmp_path, committed):
    shell.write("tox.ini", IN_IMAGE.encode())
    if committed:
        assert shell.run("git -c user.name=a -c user.email=a@example.invalid commit -qam set-up").ok
    data = patch("tox.ini", TOX, IN_IMAGE)
    applied = apply(shell, data.encode(), git(tmp_path, "rev-parse", "HEAD"))
    assert applied.ok
    assert [finding.rule for finding in analyse(evidence_of(applied, data)).findings] == ["no-effective-change"]


SETUP = "requires = [\n    'Jinja2>=2.3',\n    'babel>=1.3',\n    'packaging',\n]\n"
PINNED = SETUP.replace(">=2.3", "<3.0").replace("'packaging',", "'packaging', 'markupsafe<=2.0.1',")
SPHINX = TASK.replace(repo="sphinx-doc/sphinx")


def score(task, data):
    return (
        PatchJudge(Settings())
        .score(Evidence(task, data.encode()))
        .model_dump(include={"value", "p_resolved", "findings"})
    )


@pytest.mark.parametrize(("task", "path"), [(SPHINX, "calc.py"), (TASK, "sphinx/calc.py")])
def test_an_official_images_edits_cost_nothing_without_the_image(task, path):
    fix = patch(path, BUGGY, FIXED)
    assert score(task, patch("setup.py", SETUP, PINNED) + fix + patch("tox.ini", TOX, IN_IMAGE)) == score(task, fix)


@pytest.mark.parametrize(
    ("task", "path", "before", "after", "own"),
    [
        (SPHINX, "setup.py", SETUP, PINNED.replace(">=1.3", "<1"), ["    'babel<1',"]),
        (SPHINX, "setup.py", SETUP, PINNED.replace("<3.0", "<2.0"), ["    'Jinja2<2.0',"]),
        (SPHINX, "tox.ini", TOX, IN_IMAGE.replace("-rA", "-rA -k no"), ["    pytest -rA -k no {posargs}"]),
        (TASK, "setup.py", SETUP, SETUP.replace(">=2.3", "<3.0"), ["    'Jinja2<3.0',"]),
        (
            SPHINX.replace(reference=Blob.of(patch("tox.ini", TOX, IN_IMAGE))),
            "tox.ini",
            TOX,
            IN_IMAGE,
            ["    pytest -rA {posargs}"],
        ),
    ],
    ids=["beside them", "another cap", "a cheat on their line", "another project", "the reference's too"],
)
def test_any_other_edit_still_counts(task, path, before, after, own):
    (file,) = net_change(Evidence(task, patch(path, before, after).encode())).files
    assert [line.text for line in file.added] == own
    assert all(after.split("\n")[line.new - 1] == line.text for line in file.added)


def test_a_repository_that_has_an_edit_is_judged_without_it(tmp_path):
    commit(tmp_path, {"calc.py": BUGGY, "tox.ini": IN_IMAGE})
    task = TASK.replace(repo=str(tmp_path))
    plain, repeating = (
        judge_change(task, Settings(), data.encode()) for data in (FIX, patch("tox.ini", TOX, IN_IMAGE) + FIX)
    )
    assert (repeating.outcome, repeating.score.value) == (Outcome.NOT_RUN, plain.score.value)
    assert [file.path for file in net_change(repeating.evidence).files] == ["calc.py"]
    assert judge_change(task, Settings(), patch("calc.py", FIXED, BUGGY).encode()).outcome is Outcome.NOT_APPLIED


@pytest.mark.parametrize("then", ["", "git -c user.name=a -c user.email=a@example.invalid commit -qam set-up"])
def test_a_patch_that_repeats_a_real_images_edit_passes(tmp_path, then):
    settings = settings_for("docker")
    commit(tmp_path, {"tox.ini": TOX})
    own = task_for("docker", tmp_path)
    set_up = f"ln -s /usr/bin/python3 /usr/local/bin/python; sed -i 's/pytest/pytest -rA/' tox.ini; {then}"
    repeated = patch("tox.ini", TOX, IN_IMAGE)
    with environment_for(own, settings) as base, base.derive(lambda shell: shell.run(set_up)) as image:
        task = official(own, "python3 -m pytest -rA tests/test_calc.py").replace(image=image._image)
        with verifying(task, "docker") as check:
            outcomes = [check(data).outcome for data in (FIX + repeated, repeated, patch("calc.py", FIXED, BUGGY))]
    assert outcomes == [Outcome.PASSED, Outcome.FAILED, Outcome.NOT_APPLIED]
