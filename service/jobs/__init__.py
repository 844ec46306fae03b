"""Work done outside the API process: queued jobs, and the pool that serves heavy requests."""
