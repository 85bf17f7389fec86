"""The working parts of the pytest plugin."""
