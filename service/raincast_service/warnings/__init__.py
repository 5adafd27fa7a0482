"""Watched places and their warnings: the rules, their storage, the job and the replies."""
