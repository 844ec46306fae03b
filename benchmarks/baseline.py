"""The obvious model server: an async FastAPI route, pydantic in and out, and a NumPy dot.

It runs on the service's own FastAPI and uvicorn, so that only the route differs.
"""

import json
import os

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

MODEL = json.loads(os.environ["BASELINE_MODEL"])
SLOPES = np.array(MODEL["slopes"])
app = FastAPI()


class Arrays(BaseModel):
    rows: list[list[float]]


class Objects(BaseModel):
    rows: list[dict[str, float]]


class Answer(BaseModel):
    predictions: list[float]


@app.post("/arrays")
async def arrays(request: Arrays) -> Answer:
    return Answer(predictions=(np.array(request.rows) @ SLOPES + MODEL["intercept"]).tolist())


@app.post("/objects")
async def objects(request: Objects) -> Answer:
    rows = [[row[name] for name in MODEL["names"]] for row in request.rows]
    return Answer(predictions=(np.array(rows) @ SLOPES + MODEL["intercept"]).tolist())
