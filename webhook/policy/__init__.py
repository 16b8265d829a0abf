"""Our documents: their types, loading, the queue tree and the immutable PolicySet."""
