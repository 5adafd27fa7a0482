"""What the OpenAPI document needs beyond the routes' docstrings, so that /docs can be tried as it stands."""

import re
from typing import Any

from fastapi import FastAPI

INTRODUCTION = """
## Start here

`raincast demo --port 8000` fills the region `demo` with a storm. Open a route, and press **Execute**.

1. **GET `forecast`** sums up the newest forecast, and links to its pictures.
2. **GET `point`** gives the rain at a latitude and longitude, and **POST `area`** over a polygon.
3. **GET `scores`** says how the forecasts have done against later scans.
4. **POST `frames`** takes a radar file of your own. The second scan brings the first forecast.

The examples that set up, fill or delete a region use `trial`, so they leave `demo` as it is.

Rates are in mm/h, depths in mm, and times in UTC. Null is not known, which is never the same as dry.
A *lead* is one step of a forecast. Where the service has keys, press **Authorize** first.
The [map](/) shows the same data.
"""

TAGS = {
    "forecasts": "The rain to come: in brief, at places, and as files.",
    "warnings": "Places to watch, their rules, and the warnings that follow.",
    "maps": "Scans and forecasts as pictures.",
    "scores": "How the forecasts have done.",
    "regions": "A region is one radar product on one grid, with its settings.",
    "frames": "Scans in, and the last ten as the service understood them.",
    "health": "For probes and monitoring.",
}

REGION = "/v1/regions/{region}"


def install(app: FastAPI) -> None:
    """Finishes the document when it is first asked for, since building it would slow every start."""
    app.description = INTRODUCTION
    app.openapi_tags = [{"name": name, "description": text} for name, text in TAGS.items()]
    app.separate_input_output_schemas = False
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                operation["summary"] = _first_clause(operation.get("description", operation["summary"]))
                alters_region = method != "get" and path in (REGION, f"{REGION}/frames")
                for parameter in operation.get("parameters", []):
                    _finish(parameter, alters_region)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _first_clause(text: str) -> str:
    """The start of a route's docstring, which makes a better summary than its function's name."""
    return re.split(r"[.:]\s|\.$", text, maxsplit=1)[0].replace("`", "")


def _finish(parameter: dict[str, Any], alters_region: bool) -> None:
    if alters_region and parameter["name"] == "region":
        parameter["examples"] = {"trial": {"value": "trial"}}
    schema = parameter["schema"]
    if any(kind.get("type") == "array" for kind in schema.get("anyOf", [schema])):
        # Lists are given with commas, which the form in /docs refuses if the type is an array.
        parameter["schema"] = {"type": "string"}
