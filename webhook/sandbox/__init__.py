"""A local control plane with fake nodes."""
