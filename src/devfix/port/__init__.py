"""`devfix port`: makes a program that needs a GPU, or that never uses one, run on any machine."""
