"""The planner on a simulated clock, with a model of the scheduler in place of a cluster."""
