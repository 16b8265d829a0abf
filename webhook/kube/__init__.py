"""Kubernetes vocabulary: quantities, pods, placement, patches and reviews."""
