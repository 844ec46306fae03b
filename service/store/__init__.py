"""What is kept: rows in the database, and dataset files."""
