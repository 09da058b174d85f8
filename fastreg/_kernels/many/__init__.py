"""Many small fits at once, with a fit in each lane of a vector.

The two drivers, `groups` and `windows`, read `rows` and form the `sums` of products of
`[1, X - shift, y - shift]` for each fit. A method then solves a `batch` of them: `least_squares`
in all lanes at once, or `lasso` one lane at a time in the compiled core.

All of it compiles for float64 and for double-double. A fit that float64 cannot prove accurate is
marked unsettled, and a second run in double-double takes those alone. The planner gets the rest.
"""
