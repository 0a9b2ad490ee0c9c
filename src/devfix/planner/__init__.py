"""Chooses the edits that cure a group of clashes: the fewest, nearest the cause, and harmless."""
