"""From a program that never uses a GPU to one that uses whatever the machine has.

With no accelerator, each added move does nothing.
"""
