"""Compiled code. A kernel's cache is keyed on its own file and on those here that it imports by name."""
