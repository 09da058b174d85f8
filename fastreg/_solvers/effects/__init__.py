"""Fixed effects: the fit of a column on the dummies of some factors, solved among their levels."""
