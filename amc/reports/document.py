"""A report's content, and its files: one offline page, PDF figures, and CSV and LaTeX tables."""

import base64
import io
import warnings
from dataclasses import dataclass, field

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from amc.reports.tables import Table
from amc.storage import Folder

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("amc.reports", ""), autoescape=True)
_WIDE_INCHES = 6


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    figure: Figure
    caption: str = ""
    on_page: bool = True
    """False where another figure shows the same."""

    @property
    def wide(self) -> bool:
        return bool(self.figure.get_figwidth() > _WIDE_INCHES)

    def encoded(self, form: str) -> bytes:
        content = io.BytesIO()
        # Publishers refuse Type 3 fonts. As text, an SVG's labels can be in any script that the browser has.
        with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(content, format=form, bbox_inches="tight" if form == "pdf" else None)
        return content.getvalue()

    def data_uri(self) -> str:
        """An SVG inside an <img> can run no script, whatever the names in it."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.encoded('svg')).decode()}"


@dataclass(kw_only=True)
class Document:
    title: str
    findings: list[str]
    parts: list[Table | Picture]
    method: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def table(self, name: str) -> Table:
        return next(part for part in self.parts if isinstance(part, Table) and part.name == name)

    def html(self) -> str:
        return _TEMPLATES.get_template("page.html.jinja").render(vars(self))

    def files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for part in self.parts:
            if isinstance(part, Table):
                files |= {
                    f"tables/{part.name}.csv": part.csv().encode(),
                    f"tables/{part.name}.tex": part.latex().encode(),
                }
            else:
                files[f"figures/{part.name}.pdf"] = part.encoded("pdf")
        return files | {"report.html": self.html().encode()}


@dataclass(frozen=True)
class Written:
    """A document and where it is. Its first table is its result."""

    document: Document
    folder: Folder

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {part.name: part.frame for part in self.document.parts if isinstance(part, Table)}

    def describe(self) -> str:
        table = self.document.table(next(iter(self.tables))).text()
        files = f"Report: {self.folder / 'report.html'}, beside figures/ and tables/ for a paper"
        return "\n\n".join([self.document.title, table, "\n".join(self.document.findings), files])
