"""The engine over files: check, test, replay and simulate."""
