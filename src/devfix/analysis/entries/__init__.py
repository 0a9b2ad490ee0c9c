"""Reading a function for all its callers, with none of them in sight."""
