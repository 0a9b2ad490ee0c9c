"""Writes the user's statements out as programs that run none of the project's own code."""
