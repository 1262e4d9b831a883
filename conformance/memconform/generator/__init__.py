"""Chooses the steps of each example. docs/detection.md says how."""
