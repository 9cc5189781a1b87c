"""For each family of operators: its references, conformance cases and sample arguments."""
