"""Pictures of models and datasets."""

from service.api.routing import new_router

router = new_router("analysis")
