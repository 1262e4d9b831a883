"""Runs the suite on real stores, and makes the scoreboard of the results. docs/scoreboard.md is the manual."""
