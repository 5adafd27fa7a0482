"""What the service keeps in Redis, and the rules by which it changes."""
