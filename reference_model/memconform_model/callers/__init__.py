"""The `caller.*` clauses as pure code: what a caller could know, what it did, and the judgement."""
