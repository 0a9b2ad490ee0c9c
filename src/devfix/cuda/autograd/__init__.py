"""Where gradients are, and the checks that autograd makes of that."""
