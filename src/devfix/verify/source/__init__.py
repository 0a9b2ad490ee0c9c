"""Reads the user's code: the statements that a witness points at, and what their names mean."""
