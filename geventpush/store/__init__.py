"""Everything that talks to Redis.

`keys` names what is stored, and `lua/` holds the scripts that change it. docs/run-state.md
describes a run's state.
"""
