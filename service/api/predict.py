"""Predictions for rows sent as JSON or as a query."""

from service.api.routing import new_router

router = new_router("predictions")
