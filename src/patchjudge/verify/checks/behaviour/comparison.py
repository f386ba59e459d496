"""Find inputs that reach the change, vary them, and report the smallest on which the patch stands apart."""

from contextlib import ExitStack
from itertools import islice
from os.path import commonprefix
from typing import NamedTuple

from patchjudge.code.paths import Language, Role, language, role
from patchjudge.records.finding import Severity
from patchjudge.verify.checks.behaviour import difference, harvest
from patchjudge.verify.checks.behaviour.probing import Prober, Seen
from patchjudge.verify.checks.behaviour.slicing import Program
from patchjudge.verify.checks.behaviour.variation import variations
from patchjudge.verify.checks.case import Case, Skipped
from patchjudge.verify.checks.project import Control
from patchjudge.verify.checks.ranking import ranked
from patchjudge.verify.graded_tests import reference_paths


class Effort(NamedTuple):
    test_files: int
    seeds: int
    variations: int


_QUICK, _FULL = Effort(3, 120, 500), Effort(12, 1500, 3000)
_SUSPECTS, _CONFIRMED, _SECONDS_PAST_THE_DEADLINE = 40, 4, 30


class Versions(NamedTuple):
    base: Prober
    reference: Prober
    patched: Prober

    def run(self, programs: list[Program], seconds: float, seed: int) -> dict[Program, list[Seen]]:
        runs = [version.run(programs, seconds, seed=seed) for version in self]
        return {program: [each.get(program, {}) for each in runs] for program in programs}


def check(case: Case) -> str:
    _require_comparable(case)
    project, effort = case.project, _FULL if case.full else _QUICK
    edits = [*project.reference_edits, *case.edits]
    hidden = [path for path in project.runner.graded.hidden if path in project.test_files]
    tests = dict.fromkeys([*hidden, *ranked(project, edits, [edit.path for edit in edits])[: effort.test_files]])
    seeds = harvest.seeds(project, edits, list(tests))[: effort.seeds]
    if not seeds:
        raise Skipped("the issue, the doctests and the tests hold no input that runs outside a test runner")
    with ExitStack() as sandboxes:
        versions = _versions(case, sandboxes)
        seen = _on_both(versions, seeds, case.seconds_left / 2, watch=True)
        reaching = [program for program, pair in seen.items() if any(each.get("reached") for each in pair)]
        varied = project.once(tuple(reaching), lambda: list(islice(variations(reaching), effort.variations)))
        varied = [each for each in varied if each not in seen]
        seen |= _on_both(versions, varied, case.seconds_left, watch=False)
        suspects = sorted((each for each in seen if difference.differs(*seen[each])), key=_weight)
        _confirm(case, versions, suspects[:_SUSPECTS], reaching)
    compared, planned = len(seen), len({*seeds, *varied})
    detail = f"compared {compared} of {planned} inputs; {len(reaching)} of the unvaried ones reach the change"
    if compared < planned:
        raise TimeoutError(detail)
    if not reaching:
        raise Skipped(f"none of {compared} inputs reaches the change outside a test runner")
    return detail


def _weight(program: Program) -> float:
    """An input that the project itself uses says more than a variation that saves a few characters."""
    return program.size * (1.25 if program.origin else 1)


def _require_comparable(case: Case) -> None:
    project = case.project
    if not project.reference:
        raise Skipped("there is no reference to compare with")
    if project.runner.environment.info.sandbox == "none":
        raise Skipped("an issue's snippets and varied inputs are never run without a sandbox")
    if not project.reference_edits:
        raise Skipped("the reference changes no Python source")
    paths = [*reference_paths(project.task), *(file.path for file in case.passed.files)]
    for path in (path for path in paths if role(path) is Role.SOURCE):
        if path.endswith((".pyx", ".pxd")) or language(path) in (Language.C, Language.CPP, Language.RUST):
            raise Skipped(f"{path} would have to be compiled")


def _versions(case: Case, sandboxes: ExitStack) -> Versions:
    project = case.project
    command = project.runner.command.text

    def known(version: str) -> dict[tuple[Program, int], Seen]:
        return project.once(("seen", version), dict)

    def control(name: Control) -> Prober:
        edits = project.reference_edits if name == "reference" else []
        return Prober(lambda: sandboxes.enter_context(project.bench(name)).shell, command, edits, known(name))

    patched = Prober(lambda: sandboxes.enter_context(case.bench()).shell, command, case.edits, known(case.code))
    return Versions(control("base"), control("reference"), patched)


def _on_both(
    versions: Versions, programs: list[Program], seconds: float, *, watch: bool
) -> dict[Program, tuple[Seen, Seen]]:
    reference = versions.reference.run(programs, seconds / 2, watch=watch)
    patched: dict[Program, Seen] = {each: {} for each, seen in reference.items() if not difference.is_telling(seen)}
    patched |= versions.patched.run([each for each in reference if each not in patched], seconds / 2, watch=watch)
    return {program: (seen, patched[program]) for program, seen in reference.items() if program in patched}


def _confirm(case: Case, versions: Versions, suspects: list[Program], reaching: list[Program]) -> None:
    """Each version must do the same in processes of its own, under three hash seeds."""
    seconds = max(case.seconds_left, _SECONDS_PAST_THE_DEADLINE)
    first = versions.run(suspects, seconds, seed=1)
    rules = {program: difference.rule_for(*first[program]) for program in suspects}
    rules |= dict.fromkeys(_lifted_by_the_way(versions, first, seconds))
    changed = {each: first[each][0] for each in suspects if rules[each] == difference.CHANGED}
    rules |= dict.fromkeys(_lifted_more_widely(versions, changed, reaching, seconds))
    for rule in (difference.CHANGED, difference.INCOMPLETE):
        examples = [program for program in suspects if rules[program] == rule]
        steady = examples[:_CONFIRMED]
        for seed in (2, 3):
            again = versions.run(steady, seconds, seed)
            steady = [each for each in steady if all(map(difference.agree, first[each], again[each]))]
        # On one odd input among hundreds, it is as likely the reference that is wrong.
        if len(steady) > 1 or any(not each.odd or _newly_crashes(*first[each]) for each in steady):
            _report(case, rule, steady[0], first[steady[0]], versions.patched)


def _lifted_by_the_way(versions: Versions, seen: dict[Program, list[Seen]], seconds: float) -> list[Program]:
    """A refusal that only the reference lifts is part of the fix only near an input that shows the bug."""
    refused = {each: each.origin for each in seen if each.origin and _keeps_a_refusal(*seen[each])}
    origins = versions.run(list(refused.values()), seconds, seed=1)
    return [each for each, origin in refused.items() if difference.agree(*origins[origin][:2])]


def _lifted_more_widely(
    versions: Versions, on_base: dict[Program, Seen], reaching: list[Program], seconds: float
) -> list[Program]:
    """A patch may lift the refusal that is the bug in more places than the reference does."""
    if not (lifted := [each for each, seen in on_base.items() if "raises" in seen]):
        return []
    base, reference = (version.run(reaching, seconds) for version in versions[:2])
    bugs = {seen.get("by") for each, seen in base.items() if "value" in reference.get(each, ())}
    return [each for each in lifted if on_base[each]["by"] in bugs]


def _newly_crashes(base: Seen, reference: Seen, patched: Seen) -> bool:
    return "value" in base and "value" in reference and "raises" in patched and not patched["meant"]


def _keeps_a_refusal(base: Seen, reference: Seen, patched: Seen) -> bool:
    return bool(base.get("meant")) and "value" in reference and difference.agree(base, patched)


def _report(case: Case, rule: str, program: Program, seen: list[Seen], prober: Prober) -> None:
    altered = difference.altered(*seen)
    alike = len(commonprefix([each.get("shown", "") for each in seen[1:]]))  # noqa: RUF071 - these are no paths
    base, reference, patched = (difference.told(each, altered, alike) for each in seen)
    after = f", after `{difference.short(program.setup.replace(chr(10), '; '))}`," if program.setup else ""
    others = f"The reference {reference}, " + (
        "as the base does" if rule == difference.CHANGED else f"and the base {base}"
    )
    message = f"With the patch, `{difference.short(program.expression)}`{after} {patched}. {others}."
    places = ((edit.path, hunk.new.start + 1) for edit in case.edits for hunk in edit.hunks if any(hunk.scopes))
    place = next(places, (None, None))
    case.report(rule, Severity.MAJOR, message, prober.command(program, altered), *place)
