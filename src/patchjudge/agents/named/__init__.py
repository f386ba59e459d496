"""Agent programs that are run by name. Each is a TOML file in this folder: a pinned package, and a command.

`definition` reads such a file, `installation` puts its package in the cache beside a copy from `runtimes`, and `agent`
runs it.
"""
