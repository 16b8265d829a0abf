"""Counting against queues: usage, the ledger, fair share and usage history."""
