"""Layouts, request numbers and register maps, and pure codecs for them."""
