"""The Ledger: a store behind the record. See docs/ledger.md.

Each module uses only those before it: `access` (calls to the store), `rows` (changes to the record), `placing`,
`inspecting`, `writing`, `listing`, `forgetting`, `core`, and then the faces, `adapter`, `langgraph` and `target`.
"""
