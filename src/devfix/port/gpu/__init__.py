"""From a program that names CUDA to one that uses whatever the machine has.

With CUDA, each rewritten line does what it did before.
"""
