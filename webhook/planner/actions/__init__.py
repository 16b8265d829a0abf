"""The ways to find nodes for a group. Each places all of its pods, or returns why it cannot."""
