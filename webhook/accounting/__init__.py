"""GPU time accounting: who held how much, what of it was borrowed, and what it cost."""
