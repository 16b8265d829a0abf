"""Checks of an install and of the cluster around it. They change nothing."""
