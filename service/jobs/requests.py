"""What a queued update carries besides its file of rows."""

from pydantic import BaseModel

from service.tabular.schema import TableInfo


class UpdateRequest(BaseModel):
    forgetting: float
    table: TableInfo
    promote: bool | None = None
    force: bool = False
