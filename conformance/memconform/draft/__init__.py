"""Drafts a TOML adapter from the description of an API, by rules."""
