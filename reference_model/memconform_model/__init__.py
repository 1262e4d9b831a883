"""The memory contract as pure code: what can be said to a store, and which answers are right."""
