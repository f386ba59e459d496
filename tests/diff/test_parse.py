import json
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchjudge.diff import Line, clean, parse, parser
from patchjudge.tasks import load_tasks
from support.repos import commit, git, patch

BEFORE = "import os\n\n\ndef add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
ENDS_BLANK = patch("pkg/calc.py", BEFORE, BEFORE.replace("import os", "import sys\nimport os"))
FIX = patch("pkg/calc.py", BEFORE, BEFORE.replace("a - b", "a + b"))
TWO_FILES = FIX + patch("notes.txt", None, "one\ntwo\n")
MAIL = "From 1234567 Mon Sep 17\nSubject: [PATCH] Fix\n\n- a point\n---\n calc.py | 2 +-\n\n{}-- \n2.39.5\n\n"


def applied(repo, data):
    subprocess.run(["git", "-C", repo, "apply", "--index", "--whitespace=nowarn"], input=data, check=True)
    return git(repo, "write-tree")


def staged_diff(repo, *options):
    git(repo, "add", "-A")
    command = ["git", "-C", repo, "diff", "--cached", "--binary", "-M", *options]
    data, tree = subprocess.run(command, check=True, capture_output=True).stdout, git(repo, "write-tree")
    git(repo, "reset", "-q", "--hard")
    return data, tree


def test_lines_carry_their_numbers_before_and_after():
    (file,) = parse(FIX.encode()).files
    assert (file.old_path, file.new_path) == ("pkg/calc.py", "pkg/calc.py")
    assert (file.removed, file.added) == ([Line("-", "    return a - b", 5, 5)], [Line("+", "    return a + b", 6, 5)])


SAVED_AS = {
    "leading whitespace": lambda text: "\n \n  " + text,
    "trailing blank lines": lambda text: text + "\n\n  \n",
    "trimmed": str.strip,
    "trimmed with a final newline": lambda text: text.strip() + "\n",
    "every line trimmed": lambda text: "".join(line.rstrip() + "\n" for line in text.splitlines()),
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CRLF and trimmed": lambda text: text.replace("\n", "\r\n").strip(),
    "CR alone": lambda text: text.replace("\n", "\r"),
    "a space after every line": lambda text: text.replace("\n", " \n"),
    "fence": lambda text: f"```diff\n{text}```",
    "fence and trimmed": lambda text: f"```diff\n{text.strip()}\n```\n",
    "fence in prose": lambda text: f"Here is the fix:\n\n```diff\n{text}```\n\n- it adds\n+ and it is short\n",
    "prose after": lambda text: f"{text}\nThis fixes it:\n- it adds\n",
    "list after": lambda text: f"{text}\n- it adds\n",
    "tags": lambda text: f"<patch>\n{text}</patch>",
    "indented": lambda text: "The fix:\n\n" + "".join(f"    {line}" for line in text.splitlines(True)),
    "mail": MAIL.format,
    "trimmed mail": lambda text: MAIL.format(text).replace("-- \n", "--\n").strip(),
    "no prefixes": lambda text: text.replace(" a/", " ").replace(" b/", " "),
    "mnemonic prefixes": lambda text: text.replace(" a/", " i/").replace(" b/", " w/"),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("sound", [FIX, ENDS_BLANK, TWO_FILES], ids=["fix", "ends blank", "two files"])
def test_a_patch_reads_the_same_however_it_was_saved(sound, form):
    saved = SAVED_AS[form](sound).encode()
    assert parse(saved) == parse(sound.encode())
    assert clean(saved) == sound.encode()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "".join(line for line in text.splitlines(True) if not line.startswith(("diff", "new file"))),
        lambda text: text.replace("new file mode 100644\n", ""),
        lambda text: text.replace("--- a/pkg/calc.py\n+++ b/pkg/calc.py\n", ""),
        lambda text: text.replace("-2,7 +2,7", "-2,3 +2,3"),
        lambda text: text.replace("-2,7 +2,7", "-2,6 +2,6"),
        lambda text: text.replace("-2,7 +2,7", "-2,9 +2,12"),
        lambda text: text.replace("+1,2", "+1"),
        lambda text: text.replace(" def add", "def add"),
    ],
)
def test_a_damaged_patch_is_mended_into_one_that_git_applies(tmp_path, damage):
    commit(tmp_path, {"pkg/calc.py": BEFORE})
    damaged = damage(TWO_FILES).encode()
    assert damaged != TWO_FILES.encode()
    applied(tmp_path, clean(damaged))
    assert (tmp_path / "pkg/calc.py").read_text() == BEFORE.replace("a - b", "a + b")
    assert (tmp_path / "notes.txt").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("I could not find the bug.\n- sorry\n+ really\n", "no unified diff"),
        ("Run git diff --git and see.\ndiff --git a/x b/x\n", "holds no change"),
        ("--- a/x\n+++ b/x\n@@ ... @@\n-a\n+b\n", "line 3 is not a hunk header"),
        ("--- a/x\n+++ b/x\n@@ -1,3 +1,3 @@\n a\n", "ends before its first change"),
        ("--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n-a\n...\n+b\n", "line 5 is inside a hunk"),
        ("@@ -1 +1 @@\n-a\n+b\n", "name its file"),
        ("diff --git a/x b/x\nBinary files a/x and b/x differ\n@@ -0,0 +1 @@\n+a\n", "`@@ -0,0 +1 @@` needs a `---`"),
        ("--- a/x\n+++ b/x\n@@ -2,7 +2,7 @@\n a\n--- a/y\n+++ b/y\nprose\n@@ -1 +1 @@\n-a\n+b\n", "right above it"),
        ("*** Begin Patch\n*** Update File: x\n@@\n-a\n+b\n*** End Patch\n", "apply_patch"),
        (FIX.replace("\n", "\\n"), "line breaks"),
    ],
)
def test_what_is_not_a_patch_says_why_and_is_left_alone(text, problem):
    diff = parse(text.encode())
    assert (diff.state, diff.files) == ("not_a_patch", ())
    assert problem in diff.problem
    assert clean(text.encode()) == text.encode()


@pytest.mark.parametrize("hunk", ["@@ -1,3 +1,4 @@\n+a\n", "@@ -0,0 +1 @@\n a\n+b\n", "@@ -5,3 +5,2 @@\n-a\n"])
def test_a_recounted_hunk_keeps_its_line_numbers(hunk):
    data = f"--- a/x\n+++ b/x\n{hunk}".encode()
    assert clean(data) != data
    assert parse(clean(data)) == parse(data)


def test_whitespace_is_empty_and_utf16_is_named():
    assert [parse(data).state for data in (b"", b" \r\n", b"\xef\xbb\xbf\n")] == ["empty"] * 3
    assert "UTF-16" in parse(FIX.encode("utf-16")).problem


def test_a_patch_past_the_limit_is_refused():
    assert "over the limit" in parse(FIX.encode() + b"\n" * parser.MAX_LINES).problem


@pytest.mark.parametrize("options", [(), ("--no-prefix",), ("-U0",)])
def test_all_that_git_writes_is_read_and_left_unchanged(tmp_path, options):
    names = ["with space.txt", "a/b b/c.txt", "naïve €.txt", 'quo"te\\.txt', "tab\there", "line\nbreak"]
    others = {
        "crlf.bat": b"a\r\nb\r\n",
        "latin": b"caf\xe9\n",
        "run.sh": "x\n",
        "gone": "y\n",
        "sql": "-- a\n1\n2\n3\n",
    }
    commit(tmp_path, dict.fromkeys(names, "old") | others | {"old näme": BEFORE})
    changes = {
        "crlf.bat": b"a\r\nc\r\n",
        "latin": b"th\xe9\n",
        "sql": b"++ b\n1\n2\n4\n",
        "new empty": b"",
        "bin": b"\0\1",
    }
    for name, content in (dict.fromkeys(names, b"new") | changes).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "gone").unlink()
    (tmp_path / "old näme").rename(tmp_path / "new name")
    (tmp_path / "link").symlink_to("run.sh")
    data, tree = staged_diff(tmp_path, *options)

    files = {file.path: file for file in parse(data).files}
    assert files.keys() == {*names, *changes, "run.sh", "gone", "new name", "link"}
    assert (files["new name"].old_path, files["gone"].new_path, files["new empty"].old_path) == ("old näme", None, None)
    assert (files["run.sh"].old_mode, files["run.sh"].new_mode, files["link"].new_mode) == (
        "100644",
        "100755",
        "120000",
    )
    assert files["bin"].binary and [line.text for line in files["sql"].added] == ["++ b", "4"]
    if options == ("--no-prefix",):
        assert applied(tmp_path, clean(data)) == tree
    else:
        assert clean(data) == clean(data.replace(b"\n", b"\r\n")) == data


def test_a_trimmed_binary_patch_gets_its_closing_line_back(tmp_path):
    commit(tmp_path, {})
    (tmp_path / "bin").write_bytes(bytes(range(256)))
    data, _ = staged_diff(tmp_path)
    assert clean(data.strip()) == data


def test_plain_diff_output_names_the_file_and_not_its_backup():
    stamp = "\t2024-05-01 10:00:00.000000000 +0200"
    (edited,) = parse(f"--- src/x.py.orig{stamp}\n+++ src/x.py{stamp}\n@@ -1 +1 @@\n-a\n+b\n".encode()).files
    epoch = "\t1970-01-01 00:00:00.000000000 +0000"
    (deleted,) = parse(f"--- old/x.py{stamp}\n+++ new/x.py{epoch}\n@@ -1 +0,0 @@\n-a\n".encode()).files
    (created,) = parse(b"--- a/x.py\n+++ b/x.py\n@@ -0,0 +1 @@\n+a\n").files
    paths = [(file.old_path, file.new_path) for file in (edited, deleted, created)]
    assert paths == [("src/x.py", "src/x.py"), ("x.py", None), (None, "x.py")]


def test_a_change_cannot_hide_from_the_reader_and_still_be_applied():
    hidden = "*** conftest.py\n--- conftest.py\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n"
    assert clean(f"```diff\n{FIX}```\n{hidden}".encode()) == FIX.encode()
    assert len(parse(f"```diff\n{FIX}```\n{patch('conftest.py', None, 'x')}".encode()).files) == 2


TRICKY = [
    "",
    " ",
    "a",
    "b",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "```",
    "diff --git a/x b/x",
    "- ",
    "c\r",
    "\\ x",
    "\x0c",
]
CONTENT = st.tuples(st.lists(st.sampled_from(TRICKY), max_size=14), st.sampled_from(["", "\n"]))


@given(CONTENT, CONTENT, st.sampled_from(["-U0", "-U1", "-U3"]))
def test_any_diff_by_git_is_unchanged_and_rebuilds_the_file(tmp_path_factory, before, after, context):
    folder = tmp_path_factory.mktemp("diff")
    old, new = ("\n".join(lines) + end for lines, end in (before, after))
    for name, text in (("x", old), ("x.new", new)):
        (folder / name).write_bytes(text.encode())
    data = subprocess.run(["git", "diff", "--no-index", context, "x", "x.new"], cwd=folder, capture_output=True).stdout
    data = data.replace(b"b/x.new", b"b/x")
    assert clean(data) == data
    lines = [line.removesuffix("\r") for line in new.split("\n")]
    assert all(lines[line.new - 1] == line.text for file in parse(data).files for line in file.added)


PIECES = [
    *(MAIL.format(TWO_FILES).encode().splitlines(True)),
    b"\r\n",
    b"\xff",
    b'"',
    b"\\",
    b"\t",
    b" ",
    b"@@ -0,0 +1 @@\n",
]
PIECES += [b"rename from a\n", b"rename to b\n", b"GIT binary patch\n", b"literal 3\n", b"+++ /dev/null\n", b"--- "]
PIECES += [b"Binary files a and b differ\n", b"@@ -1 +0,0 @@\n", b"\\ No newline at end of file\n", b"```\n"]


@settings(max_examples=500)
@given(st.integers(0, 2**32))
def test_mangled_patches_never_raise_and_clean_holds_the_changes_that_parse_saw(seed):
    source = random.Random(seed)
    lines = TWO_FILES.encode().splitlines(True)
    for _ in range(source.randint(1, 5)):
        at = source.randrange(len(lines) + 1)
        lines[at : at + source.randint(0, 1)] = source.choices(PIECES, k=source.randint(0, 2))
    data = b"".join(lines)
    assert changes(parse(clean(data))) == changes(parse(data))


def changes(diff):
    return [(file.old_path, file.new_path, file.hunks) for file in diff.files]


def test_every_real_patch_parses_and_git_counts_the_same_lines(shared_data):
    rows = [json.loads(line) for path in shared_data.glob("agents/*/all_preds.jsonl") for line in path.open()]
    patches = [row["model_patch"].encode() for row in rows if row["model_patch"]]
    assert len(patches) == 7116
    for name in ("verified", "other/multilingual_test"):
        patches += [task.reference.read() for task in load_tasks(shared_data / "tasks" / f"{name}.parquet")]
    diffs = [parse(data) for data in patches]
    assert {diff.state for diff in diffs} == {"patch"}
    counted = subprocess.run(
        ["git", "apply", "--numstat", "-z"], input=b"".join(map(clean, patches)), check=True, capture_output=True
    )
    ours = [
        f"-\t-\t{file.path}" if file.binary else f"{len(file.added)}\t{len(file.removed)}\t{file.path}"
        for diff in diffs
        for file in diff.files
    ]
    assert ours == counted.stdout.decode().split("\0")[:-1]
