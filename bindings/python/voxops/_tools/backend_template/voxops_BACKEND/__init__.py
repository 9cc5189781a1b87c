"""Tells voxops where the BACKEND backend is. Importing this must not initialise a device."""

from pathlib import Path

MODULE = Path(__file__).with_name("BACKEND.so")
