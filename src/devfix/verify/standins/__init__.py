"""The small values that take the place of what a snippet does not compute.

`roles` guesses from a use what sort of value it needs, and `options` lists the values to try.
"""
