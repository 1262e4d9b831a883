"""A correct store in memory. Faulty stores, lawful variants and the check of callers are built on it."""
