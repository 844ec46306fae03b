"""Estimates a radio channel from known pilot symbols, then follows it as it drifts. The data is synthetic.

A receiver hears each symbol mixed with echoes of the ones before it: received[n] = Σ tap[k] · sent[n − k] + noise.
That is a regression with complex features and no intercept, whose coefficients are the taps.

Start `fitline serve`, then: python examples/channel_estimation.py [http://127.0.0.1:8000]
"""

import cmath
import json
import random
import sys
from urllib.request import Request, urlopen

URL = (sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000").rstrip("/")
TAPS = [0.9 + 0.3j, -0.4 + 0.25j, 0.1 - 0.15j]
NOISE = 0.05


def call(route, body=None):
    with urlopen(Request(URL + route, None if body is None else json.dumps(body).encode())) as response:
        return json.load(response)


def transmission(taps, symbols):
    """A row for each symbol received: what was sent 0, 1 and 2 symbols earlier. Complex numbers travel as text."""
    sent = [complex(random.choice([-1, 1]), random.choice([-1, 1])) for _ in range(symbols + len(taps))]
    rows = []
    for now in range(len(taps), len(sent)):
        recent = [sent[now - delay] for delay in range(len(taps))]
        noise = complex(random.gauss(0, NOISE), random.gauss(0, NOISE))
        received = sum(tap * symbol for tap, symbol in zip(taps, recent, strict=True)) + noise
        rows.append([f"{value.real}{value.imag:+}j" for value in (*recent, received)])
    return {"columns": [*(f"delay_{delay}" for delay in range(len(taps))), "received"], "rows": rows}


def show(title, model, taps):
    found = [complex(coefficient["estimate"]) for coefficient in call(f"/models/{model}")["coefficients"]]
    error = max(abs(estimate - tap) for estimate, tap in zip(found, taps, strict=True))
    print(f"{title:<24}", *(f"{estimate:+.3f}" for estimate in found), f"  largest error {error:.4f}")


random.seed(0)
call("/datasets?name=pilots", transmission(TAPS, 400))
fit = {"dataset": "pilots", "target": "received", "intercept": False}
call("/models?wait=60", fit | {"name": "channel"})
call("/models?wait=60", fit | {"name": "tracker", "solver": "lms", "options": {"learning_rate": 0.02, "epochs": 1}})
show("least squares", "channel", TAPS)
show("lms", "tracker", TAPS)

# The receiver moves, which turns every tap. LMS goes on from its weights, with the new symbols alone.
turned = [tap * cmath.exp(0.5j) for tap in TAPS]
show("lms, after the drift", "tracker", turned)
call("/models/tracker/observations?wait=60", transmission(turned, 400))
show("lms, with new symbols", "tracker", turned)
