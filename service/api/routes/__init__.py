"""The routes, a file or folder for each resource."""
