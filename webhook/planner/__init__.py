"""Which gated pods start, and which pods are evicted for them. Start reading at cycle.py."""
