"""SWE-smith: bugs that were put into working code, each on a branch of a mirror of the repository."""

import re
import shlex

from patchjudge.tasks.sets.common import CONDA, Columns, DataSet, Missing, Testing, command_for_ids, listed, required

NAME = "SWE-smith"
ALIASES = {"swe-smith": DataSet("SWE-bench/SWE-smith", ("train",))}
_UNITTEST_MODULE = re.compile(r"\w+ \(([a-z_][\w.]*?)\.[A-Z][\w.]*\)")
_HEADER_SWAPS = (
    (r"^diff --git a/(.*) b/(.*)$", r"diff --git a/\2 b/\1"),
    (r"^index (\w+)\.\.(\w+)", r"index \2..\1"),
    (r"^old mode (.*)\nnew mode (.*)$", r"old mode \2\nnew mode \1"),
    (r"^rename from (.*)\nrename to (.*)$", r"rename from \2\nrename to \1"),
)


def recognises(columns: Columns) -> bool:
    return any("swesmith" in str(columns.get(name)) for name in ("repo", "image_name")) and "test_patch" not in columns


def standardise(columns: Columns) -> Columns:
    """Its `patch` puts the bug in, so the fix is its reverse. The buggy tree is the branch named by the id."""
    return {"patch": _reverse_patch(columns.get("patch") or ""), "base_commit": columns["instance_id"]}


def testing(columns: Columns) -> Testing:
    """An image serves all the bugs of a repository, and has none of their branches, so the base is copied into it."""
    image, tests = required(columns, "image_name"), listed(columns)
    if "/" not in image:
        image = f"jyangballin/{image.replace('__', '_1776_').lower()}"
    if not (command := command_for_ids(tests) or _unittest_command(tests)):
        raise Missing(
            "its rows name no test command, and this one's tests are not those of pytest, unittest or Go. "
            "Add the columns `test_command` and `image`"
        )
    return Testing(image, command, {} if command.startswith("go ") else {"activate": CONDA, "python": "3.10"})


def _unittest_command(tests: list[str]) -> str | None:
    modules = dict.fromkeys(found[1] for test in tests if (found := _UNITTEST_MODULE.match(test)))
    if "__main__" in modules:
        return "python test.py"
    return f"python -m unittest {shlex.join(modules)}" if modules else None


def _reverse_patch(patch: str) -> str:
    files = (re.split(r"(?m)^(?=@@ )", file) for file in re.split(r"(?m)^(?=diff --git )", patch))
    return "".join(_reverse_header(header) + "".join(map(_reverse_hunk, hunks)) for header, *hunks in files)


def _reverse_header(header: str) -> str:
    if len(header) > 2**14:
        raise ValueError("its patch is binary or not a diff, so it cannot be reversed into a fix")
    for pattern, swapped in _HEADER_SWAPS:
        header = re.sub(pattern, swapped, header, flags=re.MULTILINE)
    header = re.sub(r"(?m)^(new|deleted)(?= file)", lambda word: "deleted" if word[0] == "new" else "new", header)

    def swap(names: re.Match[str]) -> str:
        return f"--- {re.sub('^b/', 'a/', names[2])}\n+++ {re.sub('^a/', 'b/', names[1])}"

    return re.sub(r"(?m)^--- (.*)\n\+\+\+ (.*)", swap, header)


def _reverse_hunk(hunk: str) -> str:
    def swap(change: re.Match[str]) -> str:
        return re.sub(r"(?m)^\+", "-", change[2]) + re.sub(r"(?m)^-", "+", change[1])

    hunk = re.sub(r"^@@ -(\S+) \+(\S+)", r"@@ -\2 +\1", hunk.removesuffix("\n") + "\n")
    return re.sub(r"(?m)^(?=[-+])((?:-.*\n(?:\\.*\n)?)*+)((?:\+.*\n(?:\\.*\n)?)*+)", swap, hunk)
