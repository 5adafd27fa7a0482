"""Scores models on an archive: spool its scans, find the cases, judge them, and report."""
