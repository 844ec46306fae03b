"""A model in other tools' formats."""

from service.api.routing import new_router

router = new_router("models")
