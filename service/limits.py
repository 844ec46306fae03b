"""Limits on input. Each is a `FITLINE_*` setting."""

from pydantic import BaseModel, Field

from service.errors import Invalid


class Limits(BaseModel):
    max_upload_bytes: int = Field(default=8 << 30, gt=0, description="Largest table, in bytes after decompression.")
    max_request_bytes: int = Field(default=64 << 20, gt=0, description="Largest body of a request that is not a table.")
    max_prediction_bytes: int = Field(
        default=64 << 20, gt=0, description="Most that one prediction's values and answer may take, as estimated."
    )
    max_prediction_work: int = Field(
        default=50_000_000_000, gt=0, description="Most multiplications that one prediction may take, as estimated."
    )
    max_columns: int = Field(default=50_000, gt=0, description="Most columns in a table.")
    max_cell_length: int = Field(default=100_000, gt=0, description="Most characters in one cell.")
    max_row_bytes: int = Field(default=16 << 20, gt=0, description="Longest row of a text table, in bytes.")
    max_workbook_cells: int = Field(
        default=25_000_000, gt=0, description="Most cells that a sheet spans; a sheet is read whole."
    )
    max_batch_expansion: int = Field(
        default=100, gt=0, description="Most times that a compressed Arrow batch of over 256 MiB grows when unpacked."
    )
    max_json_depth: int = Field(default=32, gt=0, description="Deepest nesting in a JSON body.")
    max_levels: int = Field(default=2_000, gt=0, description="Most levels in a category that a model uses.")
    max_groups: int = Field(default=250_000, gt=0, description="Most groups in a model with `group_by`.")
    max_series_cells: int = Field(
        default=20_000_000, gt=0, description="Most values, steps × columns, in a model with `time`, which keeps them."
    )
    max_horizon: int = Field(default=1_000, gt=0, description="Most steps that a forecast runs ahead.")
    max_terms: int = Field(default=50_000, gt=0, description="Most terms in a model.")
    max_summary_terms: int = Field(
        default=4_000, gt=0, description="Most terms for which a fit builds a terms × terms matrix."
    )
    cache_bytes: int = Field(
        default=1 << 30,
        gt=0,
        description="Memory for loaded models in each API process, and so the most that one may take.",
    )


def check_servable(nbytes: int, limits: Limits) -> None:
    """Refuses a fit whose model would take this much memory to serve, if the cache could not hold it."""
    if nbytes > limits.cache_bytes:
        raise Invalid(
            "model_too_large",
            f"Serving this model would take {nbytes / 1e6:,.0f} MB or more, and a process has"
            f" {limits.cache_bytes / 1e6:,.0f} MB for all its models (FITLINE_CACHE_BYTES). Use fewer groups, terms or"
            " rows, or raise that setting.",
        )
