"""The plain data that the stages share."""
