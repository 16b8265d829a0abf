"""Audit records: write, read, query and report."""
