"""Predictions for rows sent as JSON or as a query."""

from service.api.routes.predict.routes import router

__all__ = ["router"]
