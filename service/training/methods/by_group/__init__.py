"""`group_by`: a fit for each group, in one job and one version."""
