"""How least-squares estimates vary from sample to sample: one kind of standard error a file."""
