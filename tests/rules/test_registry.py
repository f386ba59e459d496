"""Every finding is registered, and every static rule does what its examples show."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import patchjudge
from patchjudge import rules
from patchjudge.features import analyse, manual
from patchjudge.records.score import Dimensions
from patchjudge.rules import OTHER_FINDINGS, RULES, STATIC_RULES
from patchjudge.rules.example import examples_of
from patchjudge.rules.other_findings import MODEL_JUDGE

SOURCE = Path(patchjudge.__file__).parent

every_static_rule = pytest.mark.parametrize("rule", STATIC_RULES, ids=lambda rule: rule.id)


def findings_of(example):
    """With the whole files, and with hunks only if those are enough."""
    return [analyse(example.evidence(files=files)).findings for files in (True, False)[: 2 - example.needs_files]]


@every_static_rule
def test_the_rule_fires_on_its_bad_example(rule):
    bad, _ = examples_of(rule.id)
    for findings in findings_of(bad):
        assert rule.severity in [finding.severity for finding in findings if finding.rule == rule.id]
        assert all(finding.severity in RULES[finding.rule].severities for finding in findings)


@every_static_rule
def test_the_rule_is_quiet_on_its_good_example(rule):
    _, good = examples_of(rule.id)
    for findings in findings_of(good):
        assert rule.id not in [finding.rule for finding in findings]


@pytest.mark.parametrize("rule", RULES.values(), ids=list(RULES))
def test_the_rule_says_why_in_one_sentence_and_a_static_one_names_a_dimension(rule):
    assert rule.why.endswith(".")
    assert ". " not in rule.why
    assert (rule.cost in Dimensions.model_fields) == (rule in STATIC_RULES and rule.id != "trailing-whitespace")


def test_no_two_rules_share_an_id():
    assert len(RULES) == len(STATIC_RULES) + len(OTHER_FINDINGS)


def test_every_rule_in_the_package_is_registered_and_has_an_example_file():
    folder = Path(rules.__file__).parent
    written = sum(path.read_text().count("\n@rule(") for path in folder.glob("*.py"))
    assert written == len(STATIC_RULES)
    assert {path.stem for path in (folder / "examples").iterdir()} == {rule.id for rule in STATIC_RULES}


def test_the_rule_reference_is_current():
    assert (Path(__file__).parents[2] / "docs" / "rules.md").read_text() == manual.page()


def test_every_finding_id_in_the_source_is_registered():
    made = ids_in_source()
    assert made - set(RULES) == set(), "Register these in rules/other_findings.py."
    # The search sees all the known ones, so it would see a new one that is made in the same way.
    unseen = {rule.id for rule in OTHER_FINDINGS if rule not in MODEL_JUDGE} - made
    assert unseen == set()


def ids_in_source():
    """The strings that are passed to `Finding`, or to any function, as the parameter `rule`."""
    trees = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
    positions = {}
    for node in (node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        parameters = [parameter.arg for parameter in node.args.args if parameter.arg != "self"]
        if "rule" in parameters:
            positions[node.name] = parameters.index("rule")

    found = set()
    for path, tree in trees.items():
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            given = [keyword.value for keyword in call.keywords if keyword.arg == "rule"]
            if (at := positions.get(ast.unparse(call.func).rpartition(".")[2])) is not None:
                given += call.args[at : at + 1]
            found.update(text for argument in given for text in strings(argument, tree, path))
    return found


def strings(node, tree, path):
    """What an argument can be: a literal, a constant, either arm of a conditional, or what a variable is given."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.IfExp(_, first, second):
            return strings(first, tree, path) + strings(second, tree, path)
        case ast.Tuple(items):
            return [text for item in items for text in strings(item, tree, path)]
        case ast.Name(name) | ast.Attribute(_, name) if name.isupper():
            module = import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
            return [eval(ast.unparse(node), vars(module))]
        case ast.Name(name):
            return [text for value in values_of(name, tree) for text in strings(value, tree, path)]
    return []


def values_of(variable, tree):
    for node in ast.walk(tree):
        match node:
            case ast.For(ast.Name(name), value) | ast.Assign([ast.Name(name)], value) if name == variable:
                yield value
            case ast.Assign([ast.Tuple([ast.Name(name), *_])], ast.Tuple([value, *_])) if name == variable:
                yield value
