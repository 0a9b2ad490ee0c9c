"""Runs CPU tests as GPU tests: what a test makes or passes is put on an emulated GPU.

A tensor is promoted by retagging its storage, so its identity, its views and its being a leaf all
survive. What the library under test makes stays where it is made, and that is what shows its bugs.
"""
