"""Changed files as code, for the rules, the similarity features and the executed checks.

Start at `change.FileChange`. Nothing here reads a hunk's context lines, because how many a diff has is its writer's
choice. Each run of changed lines is read alone, unless the whole file is available. Trees are made of `ast` nodes
whatever the language, so a rule is written once.
"""
