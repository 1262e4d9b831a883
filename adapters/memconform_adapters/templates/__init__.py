"""The files that `memconform init` writes, and the small server that the TOML one starts."""
