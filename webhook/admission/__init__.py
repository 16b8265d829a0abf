"""A request, a policy set and facts give a decision."""
