"""The ways to find nodes for a group.

Each places all of the group's pods and returns None, or returns the Failure that says why not.
"""
