"""`--sandbox native`: bubblewrap around an environment that is worked out from the repository's own files."""
