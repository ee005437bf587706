"""A report as one HTML file that fetches nothing and holds no text or identifier of a note."""

import base64
from pathlib import Path

import jinja2

from . import plots, tables


def page(report: tables.Fields) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return templates.get_template("page.html").render(
        about=report["about"],
        summary=tables.summary(report),
        main_tables=tables.main_tables(report),
        charts=plots.charts(report),
        findings=tables.findings(report),
        side_tables=tables.side_tables(report),
    )
