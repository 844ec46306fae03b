"""The Open Inference Protocol, version 2, over REST: tensors in and out of the one prediction path."""

from service.api.routes.inference_protocol.routes import router

__all__ = ["router"]
