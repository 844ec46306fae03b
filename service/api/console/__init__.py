"""The web console."""

from fastapi import APIRouter

from service.api.console import model_pages, pages

router = APIRouter()
router.include_router(pages.router)
router.include_router(model_pages.router)
