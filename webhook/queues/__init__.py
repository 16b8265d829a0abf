"""Arithmetic: the ledger, fair share and the planner."""
