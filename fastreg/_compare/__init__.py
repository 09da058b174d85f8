"""`fastreg.compare`: race solvers across matrix sizes."""
