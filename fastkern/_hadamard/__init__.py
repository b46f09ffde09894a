"""The Walsh-Hadamard transforms."""
