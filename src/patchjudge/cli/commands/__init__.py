"""The commands, grouped by purpose. Each is a function here and one line in `cli.COMMANDS`."""
