"""The long-running processes: how they start, restart and stop."""
