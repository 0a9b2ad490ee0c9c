"""Chooses the edits that cure a group of clashes: harmless ones, then few, then near the cause."""
