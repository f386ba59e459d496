"""Static facts and findings about a patch."""

from patchjudge.features.analysis import VERSION, Analysis, analyse
from patchjudge.rules import RULES

__all__ = ["RULES", "VERSION", "Analysis", "analyse"]
