"""Certificates and manifests."""
