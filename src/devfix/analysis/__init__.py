"""What each value is and where it lives: an abstract interpreter that yields plain facts."""
