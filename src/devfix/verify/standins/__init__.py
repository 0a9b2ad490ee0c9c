"""The small values that take the place of what a snippet does not compute."""
