"""The operators as Python functions, one module for each family."""
