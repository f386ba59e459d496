"""Which test files are likeliest to reach the changed code, by what they mention and where they are."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from patchjudge.code.paths import Role, role
from patchjudge.verify.checks.task_cache import TaskCache

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
_STYLE = re.compile(r"code_?quality|pep8|codestyle|flake8")
_TEST_AFFIX = re.compile(r"^(test[_-]|Test)|([_-](test|spec)|Tests?)$")
_USUAL_FOLDERS = frozenset(("src", "lib", "main", "test", "tests", "spec", "__tests__", "unit"))
# A name that more files use is too common to say who calls the changed code.
_MOST_CALLERS, _MOST_NAMES = 25, 40
_CHANGED, _CALLER, _NAMESAKE, _CALLERS_NAMESAKE, _NEARBY = 1.0, 0.3, 6.0, 2.0, 1.0


def ranked(cache: TaskCache, changed_names: Sequence[str], paths: Sequence[str]) -> list[str]:
    """The test files that have something to do with those changed definitions and files, the likeliest first."""
    sources, tests = cache.sources, cache.test_files
    own = changed_names[:_MOST_NAMES]
    callers = [caller for name in own for caller in _callers(name, sources)]
    names = {name: _CALLER for _, name in callers[:_MOST_NAMES]} | dict.fromkeys(own, _CHANGED)
    names |= {cache.module_of(path): _CHANGED for path in paths[:_MOST_NAMES] if path.endswith(".py")}
    scores: dict[str, float] = dict.fromkeys(tests, 0.0)
    for name, weight in names.items():
        mentions = {test: count for test in tests if (count := len(_mentions(name, sources[test])))}
        for test, count in mentions.items():
            scores[test] += weight * (1 + math.log10(count)) * math.log(1 + len(tests) / len(mentions))
    name_weights = Counter({_module_name(path): _CALLERS_NAMESAKE for path, _ in callers})
    name_weights |= Counter({_module_name(path): _NAMESAKE for path in paths})
    folders = {PurePosixPath(path).parent for path in paths}
    name_weights |= Counter({folder.name: _NEARBY for folder in folders if len(folder.parts) > 1})
    for test in tests:
        place = PurePosixPath(test)
        words = (_module_name(test), place.parent.name, *place.stem.split("_"))
        scores[test] += max(name_weights[word] for word in words)
        scores[test] += _NEARBY * bool(folders.intersection(place.parents[:2]))
        scores[test] += _NAMESAKE * checks_style(test)
    return sorted(filter(scores.__getitem__, tests), key=lambda test: (-scores[test], len(sources[test]), test))


def nearest(parts: Iterable[str], changed: Sequence[str]) -> list[str]:
    """Test files or packages by their paths alone: namesakes of what changed, and then those in like folders."""
    changed_names, words = set(map(_bare_name, changed)), {word for path in changed for word in _folders(path)}

    def distance(part: str) -> tuple[bool, bool, int, int, str]:
        own = _folders(part)
        return part not in changed, _bare_name(part) not in changed_names, -len(own & words), len(own - words), part

    return sorted(parts, key=distance)


def checks_style(test_file: str) -> bool:
    """Such a test reads all the code, and runs none of it."""
    return bool(_STYLE.search(PurePosixPath(test_file).stem))


def _bare_name(path: str) -> str:
    """`parser`, for `Parser.java`, `ParserTest.java`, `parser.test.ts` and `parser_spec.rb`."""
    return _TEST_AFFIX.sub("", PurePosixPath(path).name.partition(".")[0]).lower()


def _folders(path: str) -> set[str]:
    return set(PurePosixPath(path.lower()).parent.parts) - _USUAL_FOLDERS


def _mentions(name: str, text: str) -> list[int]:
    # With the name first, the search skips ahead as fast as `in` does.
    word = re.escape(name)
    return [found.start() for found in re.finditer(rf"{word}\b(?<!\w{word})", text)]


def _callers(name: str, sources: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The source files that use a name, each with the top-level definitions in which it does."""
    users = {path: at for path, text in sources.items() if role(path) is Role.SOURCE and (at := _mentions(name, text))}
    for path, offsets in users.items() if len(users) <= _MOST_CALLERS else ():
        starts = [(found.start(), found[1]) for found in _DEFINITION.finditer(sources[path])]
        around = (max((start for start in starts if start[0] < at), default=None) for at in offsets[:_MOST_CALLERS])
        yield from dict.fromkeys((path, start[1]) for start in around if start)


def _module_name(path: str) -> str:
    """`parser`, for `parser.py`, `parser/__init__.py`, `test_parser.py` and `parser/tests.py`."""
    file = PurePosixPath(path)
    stem = file.parent.name if file.stem in ("__init__", "tests") else file.stem
    return stem.removeprefix("unittest_").removeprefix("test_").removesuffix("_test").strip("_")
