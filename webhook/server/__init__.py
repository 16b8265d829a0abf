"""The HTTPS server: gather facts, decide, commit, record."""
