"""Training: runs of scans become varied crops, and crops become weights."""
