"""The `fastkern` command."""
