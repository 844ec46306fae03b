"""Correct digits on NIST's linear least-squares reference sets, with default settings."""

import json

from benchmarks.harness import ROOT
from tests.support.digits import correct_digits

NIST = ROOT.parent / "shared" / "reference" / "nist"


def run(bench):
    with bench.server() as server:
        for name, certified in json.loads((NIST / "certified.json").read_text()).items():
            fields = {"degree": certified["degree"], "intercept": certified["intercept"]}
            terms = server.api.fit(NIST / f"{name}.csv", "y", **fields)["coefficients"]
            for field in ("estimate", "std_error"):
                pairs = zip(terms, certified[f"{field}s"], strict=True)
                if digits := [correct_digits(term[field], value) for term, value in pairs if float(value)]:
                    bench.report(f"{name}, worst {field}", min(digits), "digits")
