"""The parts of `python -m voxops demo`."""
