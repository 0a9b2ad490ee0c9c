"""What the rules share: their frame, and choosing where and how to move a value."""
