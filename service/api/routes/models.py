"""Stored models: their versions and aliases."""

import asyncio
import re
from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field

from service.api.http.parameters import Cursor, Limit, ModelName, ModelReference, Page
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.errors import Invalid
from service.store.records import Alias, AliasChange, DeletedVersions, ModelSummary, ModelVersion, VersionSummary
from service.store.references import MAX_VERSION

router = new_router("models")

_ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,63}")
AliasName = Annotated[
    str, Path(description="A letter, then up to 63 letters, digits, `.`, `_` or `-`.", examples=["live"])
]
Search = Annotated[str | None, Query(max_length=100, description="Text that the name contains, in either case.")]


class ModelPage(Page[ModelSummary]):
    pass


class VersionPage(Page[VersionSummary]):
    pass


class AliasChangePage(Page[AliasChange]):
    pass


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, le=MAX_VERSION, strict=True, examples=[2])


@router.get("/models")
def list_models(service: ServiceDep, cursor: Cursor = None, limit: Limit = 100, search: Search = None) -> ModelPage:
    """In order of name."""
    items, next_cursor = service.store.models.page(cursor, limit, (search or "").strip())
    return ModelPage(items=items, next_cursor=next_cursor)


@router.get("/models/{model}")
def get_model(service: ServiceDep, model: ModelReference) -> ModelVersion:
    """A version's coefficients, metrics and warnings, and where it came from."""
    return service.store.models.get(model)


@router.delete("/models/{model}", status_code=204)
async def delete_model(service: ServiceDep, model: ModelReference) -> None:
    """`stock` deletes the whole model; `stock@3` one version, unless an alias or a job needs it (409)."""
    await asyncio.to_thread(service.store.models.delete, model)
    await service.cache.refresh()


@router.get("/models/{name}/versions")
def list_versions(service: ServiceDep, name: ModelName, cursor: Cursor = None, limit: Limit = 100) -> VersionPage:
    """Newest first."""
    items, next_cursor = service.store.models.versions(name, cursor, limit)
    return VersionPage(items=items, next_cursor=next_cursor)


@router.delete("/models/{name}/versions")
async def delete_old_versions(
    service: ServiceDep,
    name: ModelName,
    keep: Annotated[int | None, Query(ge=1, le=MAX_VERSION, description="Spare this many of the newest.")] = None,
    before: Annotated[int | None, Query(ge=1, le=MAX_VERSION, description="Spare this version and later ones.")] = None,
) -> DeletedVersions:
    """Delete many at once. The newest always stays, as does any that an alias or a pending update names."""
    if keep is None and before is None:
        raise Invalid("invalid_request", "Say which versions stay: `keep=10` for the newest ten, or `before=120`.")
    result = await asyncio.to_thread(service.store.models.delete_old, name, keep or 1, before or MAX_VERSION)
    await service.cache.refresh()
    return result


@router.put("/models/{name}/aliases/{alias}")
async def set_alias(service: ServiceDep, name: ModelName, alias: AliasName, target: AliasTarget) -> Alias:
    """Promote or roll back: predictions for the bare name come from the alias `live`."""
    if not _ALIAS.fullmatch(alias):
        raise Invalid("invalid_alias", "An alias is a letter, then up to 63 letters, digits, `.`, `_` or `-`.")
    await asyncio.to_thread(service.store.aliases.set, name, alias, target.version)
    await service.cache.refresh()
    return Alias(model=name, alias=alias, version=target.version)


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
async def delete_alias(service: ServiceDep, name: ModelName, alias: AliasName) -> None:
    """The version that it points to stays."""
    await asyncio.to_thread(service.store.aliases.delete, name, alias)
    await service.cache.refresh()


@router.get("/models/{name}/history")
def list_alias_changes(
    service: ServiceDep, name: ModelName, cursor: Cursor = None, limit: Limit = 100
) -> AliasChangePage:
    """Every change of the model's aliases, newest first."""
    items, next_cursor = service.store.aliases.history(name, cursor, limit)
    return AliasChangePage(items=items, next_cursor=next_cursor)
