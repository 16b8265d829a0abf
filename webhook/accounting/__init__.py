"""GPU time on record: who held how much, what of it was borrowed, and what it cost."""
