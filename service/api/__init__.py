"""HTTP: a file of routes for each resource, behind one front that guards and counts every request."""
