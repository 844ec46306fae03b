"""What a cell could mean, judged from the cell alone."""
