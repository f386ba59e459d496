"""Which words of a shell command name something that it runs. Any other word may be a file that must stay hidden."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

_SEPARATORS = ";&|()`\n"
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\[^\n])|(?<!\S)#[^\n]*|\\\n""", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?(\w+)['\"]?([^\n]*\n).*?^\s*\1$", re.DOTALL | re.MULTILINE)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_REDIRECTION = re.compile(r"&?[<>]+[&|]?")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_WRAPPERS = {
    *("command", "env", "exec", "nice", "nohup", "npx", "setsid", "stdbuf", "time", "timeout", "xargs", "xvfb-run")
}
_WRAPPER_OPTIONS = {"-u", "-s", "-a", "-I", "-C", "--env-file", "--with", "--python"}
"""Those that take a value which is not a number."""
_RUNNERS = {"bun", "bundle", "deno", "hatch", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"}
_SHELL = re.compile(r"(ba|da|z|k)?sh")
_INTERPRETER = re.compile(r"(python|pypy|ruby|perl|php|lua)[\d.]*|node(js)?|bun|tsx|ts-node|java|Rscript|source|\.")
_NO_SCRIPT = re.compile(r"-[A-Za-z]?[cm]|-[ep]|--eval|--print")
_TAKES_A_VALUE = re.compile(r"--[\w-]+|-[WXIC]|-[a-z]*[oO]|-r|-cp")
_SCRIPT_NAME = re.compile(r"\.(pyz?|[cm]?[jt]s|(ba)?sh|rb|pl|php|jar)$")


class Named(NamedTuple):
    word: str
    is_script: bool
    """An interpreter reads it, so it need not be executable."""


def run_by(command: str) -> Iterator[Named]:
    """The program of each simple command, and the script that it gives an interpreter."""
    for words in _simple_commands(command):
        yield from _run_by(words)


def _simple_commands(command: str) -> Iterator[list[str]]:
    text = _QUOTED_OR_COMMENT.sub(lambda found: found[1] or "", _HERE_DOCUMENT.sub(r"\2", command))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=f"{_SEPARATORS}<>")
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    words: list[str] = []
    try:
        for word in lexer:
            if _REDIRECTION.fullmatch(word):
                next(lexer, None)
            elif word and not word.strip(f"{_SEPARATORS}<>"):
                yield words
                words = []
            else:
                words.append(word)
    except ValueError:
        pass  # An open quote. Bash will say so, in the sandbox.
    yield words
    for quoted in _QUOTED_OR_COMMENT.findall(text):
        for inner in _SUBSTITUTION.findall(quoted) if quoted.startswith('"') else ():
            yield from _simple_commands(inner)


def _run_by(words: Sequence[str]) -> Iterator[Named]:
    while words and (words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0])):
        words = words[1:]
    if not words:
        return
    program, *arguments = words
    name = PurePosixPath(program).name or program
    yield Named(program, is_script=False)
    if name in _RUNNERS and arguments[:1] in (["run"], ["exec"]):
        rest = _after_options(arguments[1:])
        yield from _run_by(rest)
        yield from (Named(word, is_script=True) for word in rest[:1] if _SCRIPT_NAME.search(word))
    elif name in _WRAPPERS:
        yield from _run_by(_after_options(arguments))
    elif _SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name):
        yield from _interpreted(arguments, by_shell=bool(_SHELL.fullmatch(name)))


def _after_options(arguments: Sequence[str]) -> Sequence[str]:
    """From the first word that is not an option, a number, a variable or the value of an option."""
    for number, word in enumerate(arguments):
        is_value = number and arguments[number - 1] in _WRAPPER_OPTIONS
        if not (is_value or re.match(r"-|[\d.]+[smhd]?$", word) or _ASSIGNMENT.match(word)):
            return arguments[number:]
    return ()


def _interpreted(arguments: Sequence[str], *, by_shell: bool) -> Iterator[Named]:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if by_shell and re.fullmatch(r"-[a-z]*c[a-z]*", before):
            yield from run_by(word)
            return
        if not by_shell and _NO_SCRIPT.fullmatch(word):
            return
        if not word.startswith("-") and (_SCRIPT_NAME.search(word) or not _TAKES_A_VALUE.fullmatch(before)):
            yield Named(word, is_script=True)
            if before not in ("-r", "--require", "--import"):
                return
