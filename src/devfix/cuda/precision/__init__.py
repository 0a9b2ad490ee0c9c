"""Mixed precision: autocast, and the errors that half precision causes on a GPU."""
