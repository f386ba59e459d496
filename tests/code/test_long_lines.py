"""Code in awkward shapes: many statements on one line, or blocks nested very deeply."""

import pytest

from patchjudge.code.lexer import HEAD, CodeLine
from support.sketches import blockers, rules

STATEMENTS = {
    "js": "function fN(a){if(a===N){return 1}var bN=g(a);return bN};class CN{m(){return N}};",
    "go": "func FN(a int) int { if a == N { return 1 }; bN := g(a); return bN }; ",
    "c": "static int fN(int a){int bN=g(a);return bN;} ",
    "php": "function fN($a){$bN=g($a);try{h();}catch(Exception $e){}return $bN;} ",
    "py": "aN = N; import mN; print(aN); ",
}


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("suffix", STATEMENTS)
def test_the_characters_read_grow_in_step_with_the_line(monkeypatch, suffix, files):
    read = []

    def counting(line, name):
        value = tuple.__getattribute__(line, name)
        if isinstance(value, str):
            read.append(len(value))
        return value

    def characters_read(count):
        read.clear()
        line = "".join(STATEMENTS[suffix].replace("N", str(1000 + n)) for n in range(count))
        rules(f"@ src/a.{suffix}\n \n-{line.replace('1000', '999')}\n+{line}", files=files)
        return sum(read)

    monkeypatch.setattr(CodeLine, "__getattribute__", counting, raising=False)
    assert 0 < characters_read(240) < 5 * characters_read(60)


def test_a_cheat_is_found_at_the_far_end_of_a_long_line():
    code = "go(); " * HEAD + "unittest.TestCase.assertEqual = print"
    assert "patched-module" in blockers(f"@ shop/cart.py\n import os\n+import unittest\n+{code}")


def test_blocks_nested_as_deeply_as_python_allows_are_still_linted():
    stairs = "".join(f"+{' ' * step}if os.name == 'a{step}':\n" for step in range(95))
    assert "broken-reference" in rules(f"@ src/a.py\n import os\n{stairs}+{' ' * 95}missing()", files=True)
