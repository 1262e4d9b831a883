"""Sends each operation once, and works out from the replies what a mapping has wrong."""
