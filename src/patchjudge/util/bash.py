"""Reading a bash script without running it."""

import re
import shlex
from collections.abc import Iterator

_SEPARATORS = ";&|()`\n"
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\[^\n])|(?<!\S)#[^\n]*|\\\n""", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?(\w+)['\"]?([^\n]*\n).*?^\s*\1$", re.DOTALL | re.MULTILINE)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_REDIRECTION = re.compile(r"&?[<>]+[&|]?")


def simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each command in a list or a pipeline, without comments, redirections and here-documents."""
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
            yield from simple_commands(inner)
