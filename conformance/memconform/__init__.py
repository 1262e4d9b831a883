"""A property-based conformance suite for AI agents' memory stores."""
