"""One method a file. `auto` chooses among them, and `paths` runs them over many penalties."""
