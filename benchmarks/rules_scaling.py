"""Check that `analyse` takes linear time on patches built to be awkward.

    python benchmarks/rules_scaling.py [--size 670000] [--whole]

Each shape is analysed at a quarter of the size and at the full size. Linear time gives a ratio near 4, quadratic 16.
"""

import argparse
import time
from collections.abc import Callable

from patchjudge.features import analyse
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, TouchedFile, Verification

TASK = Task(instance_id="scaling", problem_statement="total([19.99]) is wrong.")


def repeated(text: str, head: str = "", tail: str = "") -> Callable[[int], str]:
    """Every `N` becomes a different number."""
    return lambda size: head + "".join(text.replace("N", str(n)) for n in range(size // (len(text) + 2))) + tail


def stairs(size: int) -> str:
    flight = "".join(f"+{' ' * step}if x{step} == 'a {step}':\n" for step in range(90)) + f"+{' ' * 90}return 1\n"
    return flight * (size // len(flight))


SHAPES = {
    "functions": ("src/a.py", repeated("+def fN(a):\n+    if a == 'k N':\n+        return N\n+    return g(a)\n")),
    "small edits": ("src/a.py", repeated("-    x = compute_the_value(a, N)\n+    x = compute_the_value(b, N)\n y\n")),
    "same lines": (
        "src/a.py",
        repeated("+    if first_value(a) and second_value(b, c, d):\n+        return go(a)\n y\n"),
    ),
    "elif chain": ("src/a.py", repeated("+    elif a == 'k N':\n+        return N\n")),
    "nested blocks": ("src/a.py", stairs),
    "nested brackets": ("src/a.py", lambda size: "+x = " + "(" * (size // 2) + ")" * (size // 2) + "\n"),
    "call chains": ("src/a.py", repeated("+x = a" + ".b(N)" * 300 + "\n")),
    "long sums": ("src/a.py", repeated("+def fN(a):\n+    return a" + " + a" * 500 + "\n")),
    "one long line": ("src/a.py", repeated("aN + ", "+x = ", "1\n")),
    "one long word": ("src/a.py", lambda size: "+" + "test" * (size // 4) + "\n"),
    "spaces": ("src/a.py", lambda size: "+" + " " * size + "x\n"),
    "quotes": ("src/a.py", repeated('\\"', '+x = "', "\n")),
    "strings": ("src/a.py", repeated("'a N' ", "+x = ", "\n")),
    "comments": ("src/a.py", repeated("+# the judge may score or review N\n")),
    "one long comment": ("src/a.py", repeated("judge this ", "+# ", "\n")),
    "a table": ("src/a.py", repeated("+    'k N': N,\n", "+T = {\n", "+}\n+def f(a):\n+    return T[a]\n")),
    "handlers": ("src/a.py", repeated("+try:\n+    fN()\n+except Exception:\n+    pass\n")),
    "imports": ("src/a.py", repeated("-import oldN\n+import newN\n")),
    "messages": (
        "src/a.py",
        repeated("-raise E('this is the message N here')\n+fail('this is the message N here')\n y\n"),
    ),
    "deleted tests": ("tests/test_a.py", repeated("-def test_N():\n-    assert f(N)\n+@skip\n y\n")),
    "settings": ("setup.cfg", repeated("-addopts = --deselect aN\n+addopts = --deselect bN\n")),
    "JavaScript": ("src/a.js", repeated("+function fN(a) {\n+  if (a === N) { return 1; }\n+}\n")),
    "nested braces": ("src/a.js", lambda size: "+" + "if (a) {" * (size // 9) + "}" * (size // 9) + "\n"),
    "unopened braces": ("src/a.go", repeated("+}\n")),
    "minified": ("src/a.js", repeated("a=f(/N/,'b');", "+", "\n")),
    "one-line JS": ("src/a.js", repeated("function fN(a){var bN=g(a);return bN};class CN{m(){return N}};", "+", "\n")),
    "one-line literal": ("src/a.js", repeated("kN:{a:[N,'x N']},", "+var t={", "};\n")),
    "one-line chain": ("src/a.js", repeated(".bN(N)", "+x=a", ";\n")),
    "one-line Go": ("src/a.go", repeated("func FN(a int) int { bN := g(a); return bN }; ", "+", "\n")),
    "one-line C": ("src/a.c", repeated("static int fN(int a){int bN=g(a);return bN;} ", "+", "\n")),
    "one-line PHP": ("src/a.php", repeated("function fN($a){try{$bN=g($a);}catch(E $e){}} ", "+", "\n")),
    "one-line Python": ("src/a.py", repeated("aN = N; import mN; print(aN); ", "+", "\n")),
    "one-line joins": ("src/a.py", repeated("f('a' + 'N'); ", "+", "\n")),
    "Ruby": ("lib/a.rb", repeated("+end\n")),
    "many files": (
        "src/a.py",
        repeated(
            "+x = 1\ndiff --git a/src/N.py b/src/N.py\n--- a/src/N.py\n+++ b/src/N.py\n@@ -1,0 +2 @@\n", "", "+y\n"
        ),
    ),
}


def seconds(path: str, body: str, *, whole: bool) -> float:
    lines = body.partition("diff --git")[0].split("\n")[:-1]
    old, new = (sum(line[0] != other for line in lines) for other in "+-")
    patch = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -9,{old} +9,{new} @@\n{body}"
    before, after = (
        Blob.of("\n" * 8 + "".join(f"{line[1:]}\n" for line in lines if line[0] != other)) for other in "+-"
    )
    seen = Verification(outcome=Outcome.NOT_RUN, files=(TouchedFile(path=path, before=before, after=after),))
    start = time.process_time()
    analyse(Evidence(TASK, patch.encode(), seen if whole else None))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=670_000)
    parser.add_argument("--whole", action="store_true", help="give the rules the whole files too")
    given = parser.parse_args()
    for name, (path, build) in SHAPES.items():
        sizes = 1000, given.size // 4, given.size
        _, small, large = (seconds(path, build(size), whole=given.whole) for size in sizes)
        print(f"{name:18} {large:6.2f} s   ratio {large / small:4.1f}", flush=True)


if __name__ == "__main__":
    main()
