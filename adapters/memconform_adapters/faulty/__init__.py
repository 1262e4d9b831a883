"""Stores that are wrong on purpose, and the correct store that they are made from."""
