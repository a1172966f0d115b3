"""report.html: one file that opens offline."""

import base64
import io

import jinja2
from matplotlib.figure import Figure

from amc.runs import figures
from amc.runs.run import Run

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("amc.runs", ""), autoescape=True)


def render_report(run: Run) -> str:
    drawn = {"Accuracy by SNR": figures.accuracy_by_snr(run)} if len(run.by_snr) else {}
    drawn |= {"Learning curves": figures.learning_curves(run), "Confusion on test": figures.confusion(run)}
    return _TEMPLATES.get_template("report.html.jinja").render(
        summary=run.summary,
        findings=run.findings(),
        comparison=run.comparison(),
        figures={title: _data_uri(figure) for title, figure in drawn.items()},
        failures=run.trials[run.trials.status == "failed"],
    )


def _data_uri(figure: Figure) -> str:
    """An SVG inside an <img> can run no script, whatever the class names in it."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
