"""Static analysis of a patch: the rules' findings, and named statistics."""

from patchjudge.features.analysis import VERSION, Analysis, analyse, rules_version
from patchjudge.rules import RULES

__all__ = ["RULES", "VERSION", "Analysis", "analyse", "rules_version"]
