"""The public functions. Each checks its arguments, plans, solves, and builds the result."""
