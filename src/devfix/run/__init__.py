"""`devfix run`: run a program on emulated CUDA, and turn what it saw into findings and fixes."""
