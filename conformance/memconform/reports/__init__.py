"""Renders a report. What it says is decided elsewhere."""
