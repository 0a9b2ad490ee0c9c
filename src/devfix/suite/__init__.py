"""`devfix test`: findings from a project's own CPU tests, promoted to an emulated GPU."""
