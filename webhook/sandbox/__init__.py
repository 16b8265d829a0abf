"""A local control plane with pretend nodes."""
