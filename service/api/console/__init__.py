"""The web console."""

from service.api.console.pages import router

__all__ = ["router"]
