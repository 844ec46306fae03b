"""The Open Inference Protocol, version 2."""

from service.api.routing import new_router

router = new_router("inference")
