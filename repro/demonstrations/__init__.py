"""Demonstrations: the file format, import from action lists, and replay."""
