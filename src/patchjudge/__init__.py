"""PatchJudge tests coding agents' patches, and gives each a MergeScore with its evidence."""
