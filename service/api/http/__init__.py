"""HTTP plumbing that every route shares: the gateway, keys, bodies, problems and the state of a process."""
