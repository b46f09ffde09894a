"""Quantisation to block formats, with a Hadamard rotation in the same pass."""
