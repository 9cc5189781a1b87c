"""Whole networks as programs: exported, and compiled."""
