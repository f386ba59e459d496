"""Probes: the project's own tests and examples with one thing varied, run on the base, the reference and the patch.

Once per task: `mapping` finds the `seeds` that reach the change in `focus`, `mutation` varies them, and `probe_set`
keeps the useful ones. Once per patch: `differences` says what its results mean, and `reproduction` writes them up.
`execution` runs probes through the task's test runner, and `harness` is its other half inside the sandbox.
"""
