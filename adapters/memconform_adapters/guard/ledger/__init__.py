"""The Ledger: a store behind the registry. See docs/ledger.md.

Each module uses only those before it: `access` (calls to the store), `rows` (changes to the registry), `locking`,
`placing`, `removing`, `inspecting`, `writing`, `listing`, `sweeping`, `forgetting`, `erasing`, `core`, and then the
faces: `adapter`, `langgraph` with `langgraph_access`, and `target`.
"""
