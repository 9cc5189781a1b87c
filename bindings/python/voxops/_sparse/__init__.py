"""Sparse tensors, and the coordinates that they share."""
