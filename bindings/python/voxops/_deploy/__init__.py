"""Whole networks as programs: exported, compiled and captured."""
