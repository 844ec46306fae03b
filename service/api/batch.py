"""Predictions for a whole table."""

from service.api.routing import new_router

router = new_router("predictions")
