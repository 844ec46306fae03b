"""What solvers are built from: factorisations, searches and ways of passing over rows."""
