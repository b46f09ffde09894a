"""The best k items along an axis."""
