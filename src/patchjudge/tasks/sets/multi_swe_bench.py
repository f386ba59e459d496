"""Multi-SWE-bench and Multi-SWE-RL. A row is a pull request, and its image holds the script that tests it."""

from patchjudge.tasks.sets.common import Columns, DataSet, Testing, command_for_ids, decoded, listed

NAME = "Multi-SWE-bench"
_LANGUAGES = ("c", "cpp", "go", "java", "js", "rust", "ts")
ALIASES = {"multi-swe-bench": DataSet("ByteDance-Seed/Multi-SWE-bench", _LANGUAGES)}
_FIXED = ("f2p_tests", "s2p_tests", "n2p_tests")
"""Tests that pass with the fix, and before it failed, were skipped or were not reported."""
# The script applies these two files, which in the image are the hidden tests and the reference. Both of ours are in
# place by then, so each becomes a patch that only adds an empty file.
_DISARM = r"""for name in test fix; do
    printf 'diff --git a/.%s-applied b/.%s-applied\nnew file mode 100644\n' $name $name >/home/$name.patch
done"""
_SCRIPT = "rm -f .test-applied .fix-applied\nbash /home/fix-run.sh"


def recognises(columns: Columns) -> bool:
    return columns.keys() >= {"org", "repo", "number", "base", "fix_patch"}


def standardise(columns: Columns) -> Columns:
    """The statement is the issues that were resolved. The pull request's own title and body tell the fix."""
    issues = decoded(columns.get("resolved_issues")) or []
    if isinstance(issues, dict):
        issues = [{"title": title, "body": body} for title, body in zip(issues["title"], issues["body"], strict=True)]
    statement = "\n\n".join(f"{issue['title']}\n{issue.get('body') or ''}".strip() for issue in issues)
    return {
        "instance_id": columns.get("instance_id") or instance_id(columns),
        "repo": f"{columns['org']}/{columns['repo']}",
        "base_commit": decoded(columns["base"])["sha"],
        "problem_statement": statement,
        "patch": columns["fix_patch"],
        "fail_to_pass": [test for name in _FIXED for test in _names(columns.get(name))],
        "pass_to_pass": _names(columns.get("p2p_tests")),
    }


def testing(columns: Columns) -> Testing:
    owner, _, name = columns["repo"].partition("/")
    image = f"mswebench/{owner}_m_{name}:pr-{columns['number']}".lower()
    harness = {"workdir": f"/home/{name}", "prepare": _DISARM, "script": _SCRIPT}
    return Testing(image, command_for_ids(listed(columns)), harness)


def instance_id(columns: Columns) -> str:
    """That of a task or of a prediction."""
    return f"{columns['org']}__{columns['repo']}-{columns['number']}"


def _names(tests: object) -> list[str]:
    """In a parquet file, a row has the names of all rows' tests, with null for those that are not its own."""
    found = decoded(tests) or {}
    return [name for name in found if not isinstance(found, dict) or found[name] is not None]
