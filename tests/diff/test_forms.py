"""The same change in another form is read as its plain diff is."""

import random
import subprocess

import pytest

from patchjudge.diff import clean, net_change, parse
from patchjudge.diff.contents import as_utf8
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, TouchedFile, Verification
from support.repos import BUGGY, FIX, FIXED, commit, git, patch

LONG = "".join(f"value_{number} = {number * 7919}\n" for number in range(60))


def output(repo, *arguments, stdin=None):
    return subprocess.run(["git", "-C", repo, *arguments], input=stdin, check=True, capture_output=True).stdout


def changes(diff):
    assert diff.state != "not_a_patch", diff.problem
    return sorted(
        ((file.old_path, file.new_path, file.removed, file.added, file.binary) for file in diff.files), key=str
    )


def tree_after(repo, base, data):
    git(repo, "read-tree", base)
    if data:
        output(repo, "apply", "--cached", "--whitespace=nowarn", stdin=data)
    return git(repo, "write-tree")


ESCAPES = "\x1b[31mred\x1b[0m\n\x1b[36m@@ -1 +1 @@\x1b[m\nsame \x1b[1m\n"


@pytest.mark.parametrize(
    "command",
    [
        "diff HEAD~",
        "diff HEAD~ --color-moved=dimmed-zebra",
        "diff HEAD~ --ws-error-highlight=all",
        "-c color.diff.whitespace=#ff8800 -c color.diff.context=dim -c color.diff.new=214 diff HEAD~",
        "show",
        "log -p -1 --stat",
    ],
)
def test_gits_colours_go_and_a_files_own_escape_codes_stay(tmp_path, command):
    moved = "a line that is long enough to count as moved\n"
    commit(tmp_path, {"a.txt": moved + LONG + ESCAPES, "crlf": b"a\r\nb\r\nc\r\n", "gone": "x"})
    (tmp_path / "gone").unlink()
    added = "\tindented\n \tmixed\ntrailing  \n   \n\x1b[32mgreen\x1b[m\n  \x1b[1mbold\x1b[0m \n"
    commit(tmp_path, {"a.txt": LONG + moved + ESCAPES[5:] + added + "\n", "crlf": b"a\r\nB\r\nc\r\n", "bin": b"\0"})
    plain, coloured = output(tmp_path, "diff", "HEAD~"), output(tmp_path, *command.split(), "--color")
    assert clean(coloured) == clean(plain) == plain
    assert clean(coloured.replace(b"\n", b"\r\n")) == plain


def test_the_colours_of_gnu_diff_go(tmp_path):
    for side, text in (("a", ESCAPES + "old\n"), ("b", ESCAPES + "\x1b[1mnew\x1b[0m\n")):
        (tmp_path / side).mkdir()
        (tmp_path / side / "x").write_text(text)
    plain, coloured = (
        subprocess.run(["diff", "-ru", f"--color={when}", "a", "b"], cwd=tmp_path, capture_output=True).stdout
        for when in ("never", "always")
    )
    assert coloured != plain
    assert clean(coloured) == clean(plain)


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "café"), ("shift_jis", "表"), ("utf-16", "表 é")])
def test_text_in_a_binary_hunk_is_read(tmp_path, encoding, word):
    before = f"# coding: {encoding}\nNAME = '{word}'\n{BUGGY}"
    after = before.replace("a - b", f"a + b  # {word}")
    commit(tmp_path, {"calc.py": before.encode(encoding)})
    commit(tmp_path, {"calc.py": after.encode(encoding)})
    written = output(tmp_path, "diff", "--binary", "--full-index", "-U9", "HEAD~")
    captured = as_utf8(written, lambda name: output(tmp_path, "cat-file", "blob", name))
    assert b"GIT binary patch" in captured
    assert changes(parse(captured)) == changes(parse(patch("calc.py", before, after).encode()))
    assert clean(captured) == captured


def marked_binary(repo, before, after):
    commit(repo, {".gitattributes": "*.py -diff\n", "calc.py": before})
    commit(repo, {"calc.py": after})
    return output(repo, "diff", "--binary", "HEAD~"), output(repo, "diff", "--text", "HEAD~")


@pytest.mark.parametrize("sides", [(LONG[:300], LONG * 3), (LONG * 3, LONG[:300])])
def test_a_delta_is_read_from_the_other_sides_literal(tmp_path, sides):
    grown = "".join(f"{random.Random(number).random()}\n" for number in range(400))
    before, after = (side + grown * (len(side) > 300) for side in sides)
    binary, plain = marked_binary(tmp_path, before, after)
    assert b"\ndelta " in binary and b"\nliteral " in binary
    assert changes(parse(binary)) == changes(parse(plain))


def test_two_deltas_are_read_only_with_the_whole_files(tmp_path):
    binary, plain = marked_binary(tmp_path, LONG + BUGGY, LONG + FIXED)
    assert binary.count(b"\ndelta ") == 2 and parse(binary).files[0].binary
    files = (TouchedFile(path="calc.py", before=Blob.of(LONG + BUGGY), after=Blob.of(LONG + FIXED)),)
    task = Task(instance_id="a", problem_statement="")
    evidence = Evidence(task, binary, Verification(outcome=Outcome.NOT_RUN, files=files))
    assert changes(net_change(evidence)) == changes(parse(plain))


def test_a_binary_hunk_is_not_believed_about_what_was_there_before(tmp_path):
    binary, _ = marked_binary(tmp_path / "real", "a = 1\n", "b = 2\n")
    other, _ = marked_binary(tmp_path / "other", "b = 2\n#\n", "b = 2\n")
    assert parse(binary.partition(b"GIT")[0] + b"GIT" + other.partition(b"GIT")[2]).files[0].binary


def test_a_change_of_one_latin_1_letter_is_a_change():
    (file,) = parse(b"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-caf\xe9\n+caf\xe8\n").files
    assert (file.removed[0].text, file.added[0].text) == ("café", "cafè")


def edited(source, text, step):
    lines = text.splitlines(True)
    for count in range(source.randint(1, 3)):
        at = source.randint(0, len(lines))
        lines[at : at + source.randint(0, 3)] = [f"new {step} {count} {n}\n" for n in range(source.randint(0, 9))]
    return "".join(lines)


@pytest.mark.parametrize("seed", range(25))
def test_a_series_is_its_net_change(tmp_path, seed):
    source = random.Random(seed)
    files = {"a.py": LONG, "b.py": LONG.replace("value", "other").rstrip()}
    base = commit(tmp_path, files)
    for step in range(4):
        name = source.choice(sorted(files))
        action = source.choice(["edit", "edit", "edit", "add", "rename", "delete" if len(files) > 1 else "edit"])
        if action in ("rename", "delete"):
            (tmp_path / name).unlink()
            text = files.pop(name)
            files |= {f"moved {step}.py": text} if action == "rename" else {}
        elif action == "add":
            files[f"added{step}.py"] = LONG.replace("value", f"step{step}")
        else:
            files[name] = edited(source, files[name], step)
        commit(tmp_path, files)
    for command in ("format-patch --stdout", "log -p", "log -p --reverse --color"):
        series = output(tmp_path, *command.split(), f"{base}..")
        paths = [file.path for file in parse(series).files]
        assert len(paths) == len(set(paths))
        assert tree_after(tmp_path, base, clean(series)) == git(tmp_path, "rev-parse", "HEAD^{tree}")
        for file in parse(series).files:
            assert all(files[file.path].split("\n")[line.new - 1] == line.text for line in file.added)


TOP = LONG.replace("value_5 ", "one = 1\ntwo = 2\nvalue_5 ")


@pytest.mark.parametrize(
    ("steps", "after"),
    [
        ([(LONG, TOP), (LONG, TOP)], TOP),
        ([(LONG, TOP), (LONG, LONG.replace("value_7 ", "seven "))], TOP.replace("value_7 ", "seven ")),
        ([(LONG, TOP), (LONG, LONG.replace("value_7 ", "seven "))] * 2, TOP.replace("value_7 ", "seven ")),
        ([(LONG, TOP), (TOP, TOP.replace("two = 2\n", ""))], TOP.replace("two = 2\n", "")),
        ([(LONG, TOP), ("\n" * 30 + TOP, "\n" * 30 + TOP.replace("two", "2"))], TOP.replace("two", "2")),
        ([(LONG, TOP), (TOP, LONG), (LONG, TOP)], TOP),
        ([(LONG, None), (None, TOP)], TOP),
        ([(LONG, TOP), (TOP, None)], None),
    ],
    ids=["repeat", "both on the base", "both twice", "on top", "wrong numbers", "redone", "rewritten", "deleted"],
)
def test_diffs_that_were_joined_are_one_change(steps, after):
    joined = "".join(patch("a.py", *step) for step in steps).encode()
    plain = parse(patch("a.py", LONG, after).encode())
    assert changes(parse(joined)) == changes(parse(clean(joined))) == changes(plain)


def test_sections_that_undo_each_other_are_no_change():
    for steps in ([(None, BUGGY), (BUGGY, None)], [(BUGGY, FIXED), (FIXED, BUGGY)]):
        assert parse("".join(patch("calc.py", *step) for step in steps).encode()).state == "empty"


def test_sections_that_contradict_each_other_stay_apart():
    joined = (FIX + FIX.replace("a + b", "b + a")).encode()
    assert clean(joined) == joined


def test_a_file_that_becomes_a_link_still_applies(tmp_path):
    base = commit(tmp_path, {"x": "text\n"})
    (tmp_path / "x").unlink()
    (tmp_path / "x").symlink_to("y")
    commit(tmp_path, {})
    data = output(tmp_path, "diff", base)
    assert clean(data) == data
