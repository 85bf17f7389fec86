"""Example programs that use several devices together."""
