"""Questions to a running cluster."""
