"""Messages to people and systems, from the outbox to their delivery."""
