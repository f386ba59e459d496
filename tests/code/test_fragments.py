import ast

import pytest

from patchjudge.code import trees
from patchjudge.features import analyse
from patchjudge.records.evidence import Evidence
from support.sketches import added, evidence


def code(text, path="src/a.py"):
    """Lines that are added to the middle of a file, from its second line."""
    return analyse(evidence(f"@ {path}\n before\n{added(text)} after")).context.changes[0].added


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ('    more of the docstring.\n    """\n    return 1', "ddc"),
        ('    return 1\n\ndef f():\n    """Begins here', "c cd"),
        ('    """\n    return 1\n\ndef f():\n    """', "dc cd"),
        ("    size : int, optional\n        How many there are.", "dd"),
        ("    x = '# no comment'  # comment\n    # comment", "c#"),
        ('    sql = """\n    SELECT 1\n    """', "ccc"),
    ],
)
def test_a_run_can_begin_or_end_inside_a_docstring(text, kinds):
    found = ("d" if line.doc else "c" if line.code else "#" if line.comment else " " for line in code(text).lines)
    assert "".join(found) == kinds


@pytest.mark.parametrize(
    "text",
    [
        "        return wanted(a)\n    else:\n        b = 1",
        "    elif wanted(a):",
        "    except KeyError:\n        wanted(a)",
        "        key=wanted(a),",
        "        'key': wanted(a),",
        "        and wanted(a)):",
        "    total = other(wanted(a),",
        "    print 'old', a\n    wanted(a)",
    ],
)
def test_a_piece_of_a_statement_is_parsed_and_numbered_as_in_the_file(text):
    line = 2 + text[: text.index("wanted")].count("\n")
    assert [call.lineno for call in code(text).find(ast.Call) if trees.dotted(call) == "wanted"] == [line]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.js", "  } else if (n === 3) {\n    return 'x';"),
        ("a.ts", "  size(n: number): string {\n    if (n === 3) return 'x';\n  }"),
        ("a.go", '\tif n == 3 {\n\t\treturn "x"'),
        ("a.rs", '    if n == 3 {\n        return "x".to_string();\n    }'),
        ("A.java", '  String size(int n) {\n    if (n == 3) return "x";'),
        ("a.c", '    if (n == 3)\n        return "x";\n}'),
        ("a.cpp", '    if (n == 3) { return "x"; }'),
        ("a.rb", "  elsif n == 3\n    return 'x'\n  end"),
        ("a.php", "    if ($n === 3) {\n        return 'x';"),
    ],
)
def test_every_language_gives_the_same_nodes(path, text):
    branch = code(text, f"src/{path}").find(ast.If)[-1]
    assert trees.shape(branch.test, branch.body[0]) == trees.shape(
        *trees.children(ast.parse("if n == 3: return 'x'").body[0])
    )


def test_moved_and_reindented_lines_are_not_fresh():
    side = analyse(evidence("@ src/a.py\n-f()\n+if a:\n+    f()\n g()")).context.changes[0].added
    assert [line.code for line in side.fresh] == ["if a:"]
    assert side.find(ast.Call) == []


def test_whole_files_give_the_enclosing_function_and_true_line_numbers_when_hunks_are_off():
    given = evidence("@ src/a.py\n import os\n def total():\n     a = 1\n+    print(a)\n     return a", files=True)
    shifted = Evidence(given.task, given.patch.replace(b"-1,4 +1,5", b"-21,4 +21,5"), given.verification)
    side = analyse(shifted).context.changes[0].added
    (call,) = side.find(ast.Call)
    assert (call.lineno, side.function_of(call).name) == (4, "total")


@pytest.mark.parametrize("path", ["src/a.py", "src/a.js"])
@pytest.mark.parametrize("line", ["x = " + "(" * 3000 + ")" * 3000, "x = a" + " + a" * 3000, "x = 0x" + "f" * 9000])
def test_absurd_nesting_and_sizes_are_analysed_without_an_error(path, line):
    assert analyse(evidence(f"@ {path}\n a\n+if (x == {line[4:]}): return 5\n+{line}\n b")).signals["code_added"] == 2


def test_signals_count_what_the_patch_does():
    sketch = (
        "@ shop/core.py\n-def total(prices):\n+def total(prices, digits=2):\n+    # Round.\n+    for p in prices:\n"
        "+        if hasattr(p, 'net'):\n+            raise ValueError(p)\n     return sum(prices)\n"
        "@ tests/test_core.py\n+def test_total():\n+    assert total([]) == 0"
    )
    wanted = {
        "files": 2,
        "source_edits": 1,
        "code_added": 4,
        "code_removed": 1,
        "comment_lines": 1,
        "nesting_added": 2,
        "raises_added": 1,
        "attribute_probes": 1,
        "tests_added": 1,
        "core_files": 1,
        "signatures_changed": 1,
    }
    signals = analyse(evidence(sketch)).signals
    assert {name: signals[name] for name in wanted} == wanted
    assert 0 < signals["names_from_issue"] < 1
