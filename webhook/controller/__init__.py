"""The leader's loop: settle the ledger and carry out the plan."""
