"""Admission and planning on files, with no cluster: check, test, replay and simulate."""
