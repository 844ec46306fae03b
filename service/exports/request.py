"""What a user asks of an export."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Format = Literal["json", "sql", "onnx", "text"]
Dialect = Literal["postgres", "sqlite"]

_FORMAT_OF = {"dialect": "sql", "probability_of": "sql", "allow_large": "json"}


class ExportRequest(BaseModel):
    model_config = ConfigDict(extra="ignore")

    format: Format = Field(
        default="json",
        description="`json` for /models/import, `sql` for an expression, `onnx` for a graph, `text` for a terminal.",
    )
    dialect: Dialect = Field(default="postgres", description="For `sql`. The two differ only in how they read dates.")
    probability_of: str | None = Field(
        default=None, description="For `sql` of a classifier: give this class's probability in place of the label."
    )
    allow_large: bool = Field(
        default=False, description="For `json`: give the export even if it is larger than this server would import."
    )

    @model_validator(mode="after")
    def _options_fit_format(self) -> Self:
        for option, wanted in _FORMAT_OF.items():
            if self.format != wanted and getattr(self, option) != ExportRequest.model_fields[option].default:
                raise ValueError(f"{option} needs format={wanted}")
        return self
