"""The web console."""

from service.api.routing import new_router

router = new_router("console", include_in_schema=False)
