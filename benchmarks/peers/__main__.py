"""Calls `module:function` with JSON arguments, and prints its result as JSON."""

import json
import sys
from importlib import import_module

module, function = sys.argv[1].split(":")
result = getattr(import_module(f"benchmarks.peers.{module}"), function)(*json.loads(sys.argv[2]))
print(json.dumps(result, default=lambda array: array.tolist()))
