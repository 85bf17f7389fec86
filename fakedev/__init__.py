"""The fake machine."""
