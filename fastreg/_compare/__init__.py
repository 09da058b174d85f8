"""Races between solvers: `fastreg.compare`, its results and the command line. Loaded on demand.

`run` makes each `task`, and `race` times the `contestants` and `rivals` on it with the harness in
`timing`, while the `judge` checks their answers. The records form a `comparison`, which `tables`
prints, `saved` writes and reads, and `changes` sets against an older one.
"""
