"""What every operator stands on: loading the library, its backends, and argument helpers."""
