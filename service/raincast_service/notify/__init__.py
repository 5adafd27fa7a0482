"""Messages to people and systems, from the transaction that causes one to its delivery."""
