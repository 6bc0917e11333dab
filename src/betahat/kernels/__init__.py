"""Compiled code. A kernel's cache is keyed on its own file and on those here that it imports by name."""

UNIT = 32000
"""The stored integer that stands for a correlation of 1. It is part of the LD folder's format."""
