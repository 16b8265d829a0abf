"""An invented organisation for `gpuwarden sandbox --busy`: its cluster, its past and its work."""
