"""Compiled code that calls across files. Its cache is keyed on this whole folder."""
