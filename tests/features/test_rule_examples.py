from pathlib import Path

import pytest

from patchjudge import rules
from patchjudge.features import RULES, analyse, manual
from patchjudge.records.score import Dimensions

every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=list(RULES))


def readings(example):
    return [analyse(example.evidence(files=files)) for files in ([True] if example.needs_files else [True, False])]


@every_rule
def test_the_rule_fires_on_its_first_example_with_and_without_the_files(rule):
    for analysis in readings(rule.fires):
        assert rule.severity in [finding.severity for finding in analysis.findings if finding.rule == rule.id]


@every_rule
def test_the_rule_is_quiet_on_its_second_example(rule):
    for analysis in readings(rule.quiet):
        assert rule.id not in [finding.rule for finding in analysis.findings]


@every_rule
def test_the_rule_says_why_in_one_sentence_and_names_a_real_dimension(rule):
    assert rule.why.endswith(".")
    assert ". " not in rule.why
    assert rule.dimension in Dimensions.model_fields


def test_every_module_in_the_rules_package_is_a_listed_rule():
    modules = {path.stem.replace("_", "-") for path in Path(rules.__file__).parent.glob("[a-z]*.py")}
    assert modules - {"context", "example", "limits", "rule", "task-facts"} == set(RULES)


def test_the_rule_reference_is_current():
    assert (Path(__file__).parents[2] / "docs" / "rules.md").read_text() == manual.page()
