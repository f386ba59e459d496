"""Rewards for training: a patch is tested, checked and given a number from 0 to 1.

`api` is the entry point. `warm` keeps tasks prepared and takes each patch through the pipeline, here or on a `cluster`.
`order` turns the result into a reward, and `audit` saves it in a run folder.
"""

from patchjudge.reward.api import Reward, patch_in
from patchjudge.reward.order import Grade, Tier

__all__ = ["Grade", "Reward", "Tier", "patch_in"]
