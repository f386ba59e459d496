from support.commands import patchjudge
from support.repos import BUGGY, FIXED, commit


def test_a_branch_cannot_choose_its_own_sandbox(tmp_path):
    repo, issue, escaped = tmp_path / "repo", tmp_path / "issue.md", tmp_path / "escaped"
    base = commit(repo, {"calc.py": BUGGY})
    commit(repo, {"calc.py": FIXED, "patchjudge.toml": 'sandbox = "none"\n'})
    issue.write_text("add subtracts")

    done = patchjudge("judge", "--base", base, "--issue", issue, "--test", f"touch {escaped}", cwd=repo)

    assert (done.returncode, escaped.exists()) == (2, False)
    assert "edits patchjudge.toml" in done.stderr
    assert patchjudge("judge", "--repo", repo, "--base", base, "--issue", issue, cwd=tmp_path).returncode == 0
