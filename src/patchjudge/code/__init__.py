"""Changed lines as code: comments and strings told apart, and one kind of tree for every language.

Nothing here reads a hunk's context lines, because how many a diff has is its writer's choice. Each run of changed
lines is read alone, unless the whole file is at hand. Trees are made of `ast` nodes whatever the language, so a rule
is written once.
"""
