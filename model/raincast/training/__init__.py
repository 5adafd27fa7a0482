"""Training: scans become runs, runs become varied crops, and crops become weights."""
