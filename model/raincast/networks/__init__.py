"""The networks, what they read and what they predict."""
