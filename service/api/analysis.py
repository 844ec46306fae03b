"""A dataset's profile and a model's diagnostics."""

from service.api.routing import new_router

router = new_router("analysis")
