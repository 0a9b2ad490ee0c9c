"""Reading a file on a Mac. Only programs that pick MPS pay for any of this."""
