"""Which scorer judges which of a log's scores again. Nothing that only the log names is ever imported."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from inspect_ai.log import EvalLog
from inspect_ai.scorer import Scorer
from inspect_ai.util import registry_create, registry_info

from patchjudge.interop.inspect import sample_facts
from patchjudge.interop.inspect.logs import scorers_of
from patchjudge.interop.inspect.private_api import HeaderEntry
from patchjudge.interop.inspect.scorer import merge_score
from patchjudge.interop.inspect.summary import MERGE_SCORE
from patchjudge.records.errors import InputError
from patchjudge.records.score import BUILTIN
from patchjudge.util.plugins import load_module


def choose_scorers(
    log: EvalLog, sources: Sequence[str | Scorer], settings: Mapping[str, Any], everything: bool
) -> dict[str, Scorer]:
    """By score name. With no sources, the log's own scorers that have work to do."""
    logged = scorers_of(log)
    failing = [name for name in logged if any(sample_facts.failed(sample, name) for sample in log.samples or ())]
    given = [found for source in sources for found in _find_scorers(source, logged)]
    given = given or [logged[name].name for name in (logged if everything else failing)]
    chosen: dict[str, Scorer] = {}
    not_in_log = []
    for scorer in given:
        if isinstance(scorer, str) or _name(scorer) not in logged:
            same = {name: entry for name, entry in logged.items() if _name(entry.name) == _name(scorer)}
            chosen |= {name: _build(scorer, entry, settings, everything) for name, entry in same.items()}
            not_in_log += [] if same else [scorer]
        else:
            chosen[_name(scorer)] = scorer
    for scorer in not_in_log:
        name = _score_name_for(_name(scorer), [name for name in failing if name not in chosen], everything)
        if name:
            chosen[name] = _build(scorer, None, settings, everything)
    return chosen


def _score_name_for(name: str, failing: list[str], everything: bool) -> str | None:
    """A scorer that the log does not know stands in for the one that failed. A MergeScore is always its own score."""
    failing = [each for each in failing if each != MERGE_SCORE]
    if name == MERGE_SCORE or not failing:
        return name if name == MERGE_SCORE or everything else None
    if len(failing) > 1:
        raise InputError(f"The scorer {name} could stand in for any of {', '.join(failing)}. Give it that one's name.")
    return failing[0]


def _find_scorers(source: str | Scorer, logged: Mapping[str, HeaderEntry]) -> list[str | Scorer]:
    """Scorers, or the names under which loading them has registered them."""
    if not isinstance(source, str):
        if not _is_scorer(source):
            raise InputError(f"{source!r:.80} is not an Inspect scorer. Make it with the @scorer decorator.")
        return [source]
    if source in ("patchjudge", BUILTIN, MERGE_SCORE):
        return [registry_info(merge_score).name]
    place, _, name = source.replace(".py@", ".py:").partition(":")
    if not name and not place.endswith(".py"):
        return [source]
    module = load_module(place)
    members = {key: member for key, member in vars(module).items() if callable(member) and _is_scorer(member)}
    if name:
        found = [member for key, member in members.items() if name in (key, _name(member))]
    else:
        used = {_name(entry.name) for entry in logged.values()}
        own = [member for member in members.values() if member.__module__ == module.__name__]
        found = [member for member in members.values() if _name(member) in used] or (own if len(own) == 1 else [])
    if not found:
        choices = ", ".join(members) or "none. For an Inspect log, make it with Inspect's @scorer decorator"
        raise InputError(f"Name one of the Inspect scorers in {place}, as in {place}:NAME. It has {choices}.")
    return [registry_info(member).name if hasattr(member, "__wrapped__") else member for member in found]


def _build(scorer: str | Scorer, logged: HeaderEntry | None, settings: Mapping[str, Any], everything: bool) -> Scorer:
    """With the arguments that it had in the evaluation."""
    if not isinstance(scorer, str):
        return scorer
    options = dict(logged.options or {}) if logged else {}
    if _name(scorer) == MERGE_SCORE:
        options = _merge_options(options, settings, everything) if logged else dict(settings)
        return merge_score(**{name: v for name, v in options.items() if (name, v) != ("judge_model", BUILTIN)})
    try:
        return registry_create("scorer", scorer, **options)
    except LookupError:
        raise InputError(f"The scorer {scorer} is not installed. Give its file, as in --scorer task.py.") from None
    except Exception as error:
        raise InputError(f"The scorer {scorer} cannot be made: {type(error).__name__}: {error}") from None


def _merge_options(logged: dict[str, Any], given: Mapping[str, Any], everything: bool) -> dict[str, Any]:
    before = logged.get("judge_model") or BUILTIN
    after = given.get("judge_model", before) or BUILTIN
    if after != before and not everything:
        raise InputError(f"The log's judge is {before}, and one mean cannot mix two judges. To use {after}, add --all.")
    if after == before and logged.get("judge_url") and "judge_url" not in given:
        # Anyone can write a log, so it does not get to say where a key is sent.
        raise InputError(f"The log's judge was at {logged['judge_url']}. Confirm that with --judge-url.")
    return {**logged, "judge_url": None, **given}


def _is_scorer(value: object) -> bool:
    with suppress(ValueError):
        return registry_info(value).type == "scorer"
    return False


def _name(scorer: object) -> str:
    return (scorer if isinstance(scorer, str) else registry_info(scorer).name).rpartition("/")[2]
