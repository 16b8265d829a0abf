"""What commands and pages read from a running cluster."""
