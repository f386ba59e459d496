from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    accepted = {change.path: change.diff.new_mode for change in subject.brief.reference}
    for change in subject.changes:
        old, new = change.diff.old_mode, change.diff.new_mode
        if not old or not new or old == new or accepted.get(change.path) == new:
            continue
        script = change.path.endswith(".sh") or (change.added.file or change.added.text).startswith("#!")
        if not (script and new == "100755") and "executable" not in subject.brief.issue[:300]:
            yield Hit(change.path, None, f"The file's mode changes from {old} to {new}.")


RULE = Rule(
    id="mode-change",
    why="A changed file mode is nearly always an accident of the author's machine.",
    dimension="merge_readiness",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        diff --git a/shop/cart.py b/shop/cart.py
        old mode 100644
        new mode 100755
    """),
    quiet=Example("""
        diff --git a/release.sh b/release.sh
        old mode 100644
        new mode 100755
    """),
)
