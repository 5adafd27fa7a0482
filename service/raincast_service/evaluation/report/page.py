"""The evaluation as one HTML file, with no scripts and nothing to fetch."""

from base64 import b64encode
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from raincast_service.evaluation import measures
from raincast_service.evaluation.outcome import Outcome
from raincast_service.evaluation.report import charts, gauges, tables
from raincast_service.evaluation.verdict import plural
from raincast_service.products.maps import picture

MODEL_COLOURS = ("#1f66c1", "#b5338a", "#0b8a5f", "#6a45c2", "#0f93ad", "#8a7a00", "#c9302c", "#17212e")
# Colour and dashes, as on the live map.
BASELINE_STYLES = {"extrapolation": ("#c26a00", "7 4"), "persistence": ("#7c8794", "2 4")}


def as_html(outcome: Outcome) -> str:
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "g": "{:g}".format,
        "minutes": lambda seconds: f"{seconds / 60:g} min",
        "moment": tables.moment,
        "plural": plural,
        "png": lambda data: f"data:image/png;base64,{b64encode(data).decode()}",
    }
    environment.tests["best"] = lambda cell: isinstance(cell, tables.Best)
    environment.globals["styles"] = {
        label: BASELINE_STYLES.get(label, (MODEL_COLOURS[place % len(MODEL_COLOURS)], "none"))
        for place, label in enumerate(outcome.accumulator.labels)
    }
    return environment.get_template("report.html").render(
        outcome=outcome,
        charts=charts,
        gauges=gauges,
        tables=tables,
        measures=measures,
        picture=picture,
        version=version("raincast"),
    )
