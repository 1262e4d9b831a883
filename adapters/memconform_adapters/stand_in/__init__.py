"""A stand-in for a language model and an embedder, which speaks the OpenAI API on loopback."""
