"""The record of an event: what fell at each place, and how the warnings did."""
