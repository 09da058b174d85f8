"""From what callers pass to what solvers take: data and labels, options, folds and grids."""
