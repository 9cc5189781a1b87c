"""The command line, the demo and the template of a new backend."""
