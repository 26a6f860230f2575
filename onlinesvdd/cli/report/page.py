"""Write the report: one HTML file that holds its data, its script and Plotly."""

import base64
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.findings import Findings
from onlinesvdd.cli.report.traces import Traces


def render(
    name: str, noun: str, facts: list[str], clock: Clock, traces: Traces, findings: Findings
) -> bytes:
    """Return the page for the input `name`, whose findings are each a `noun`."""
    listed, keys = findings.worst(Findings.LIMIT), traces.keys()
    group_of = {key: number for number, key in enumerate(keys)}
    data = {
        "clock": str(clock),
        "groups": [_group(traces.of(key)) for key in keys],
        "findings": [
            {
                "group": group_of[found.key],
                "start": found.start,
                "end": found.end,
                "causes": found.main_causes,
            }
            for found in listed
        ],
    }
    folder = files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pieces = environment.from_string((folder / "page.html").read_text("utf-8")).generate(
        name=name,
        noun=noun,
        facts=facts,
        clock=clock,
        keys=keys if keys != [None] else [],
        findings=listed,
        unlisted=len(findings) - len(listed),
        thinned=traces.thinned,
        data=data,
        plotly=get_plotlyjs(),
        script=(folder / "page.js").read_text("utf-8"),
    )
    return b"".join(piece.encode(errors="backslashreplace") for piece in pieces)


def _group(traces: dict[tuple[str, str], np.ndarray]) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "name": name, "points": base64.b64encode(p.astype("<f8").tobytes()).decode()}
        for (kind, name), p in traces.items()
    ]
