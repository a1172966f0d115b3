"""A report's content, and its forms: one offline page, PDF figures, and CSV and LaTeX tables."""

import base64
import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from amc.reports.text import for_latex, for_spreadsheet
from amc.runs.run import show
from amc.storage import Folder

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("amc.reports", ""), autoescape=True)
_WIDE_INCHES, _WIDE_COLUMNS = 8, 4


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    title: str
    frame: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)
    """By column, for reading. The CSV keeps every digit."""
    on_page: bool = True
    """False where a figure shows the same."""

    @property
    def wide(self) -> bool:
        return len(self.frame.columns) > _WIDE_COLUMNS

    def shown(self) -> pd.DataFrame:
        def cell(column: str, value: object) -> str:
            if pd.isna(value):
                return ""
            return format(value, self.formats[column]) if column in self.formats else show(value)

        cells = {column: [cell(column, value) for value in values] for column, values in self.frame.items()}
        return pd.DataFrame(cells).rename(columns=lambda column: column.replace("_", " "))

    def text(self) -> str:
        return str(self.shown().to_string(index=False))

    def csv(self) -> str:
        safe = self.frame.map(lambda value: for_spreadsheet(value) if isinstance(value, str) else value)
        return str(safe.rename(columns=for_spreadsheet).to_csv(index=False))

    def latex(self) -> str:
        """A tabular that needs no package."""
        shown = self.shown()
        head, *rows = (" & ".join(map(for_latex, row)) + r" \\" for row in [shown.columns, *shown.to_numpy()])
        sides = "".join("r" if dtype.kind in "iuf" else "l" for dtype in self.frame.dtypes)
        return "\n".join(
            [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *rows, r"\hline", "\\end{tabular}\n"]
        )


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    figure: Figure
    caption: str = ""

    @property
    def wide(self) -> bool:
        return bool(self.figure.get_figwidth() > _WIDE_INCHES)

    def encoded(self, form: str) -> bytes:
        content = io.BytesIO()
        # Publishers refuse Type 3 fonts. As text, an SVG's labels can be in any script that the browser has.
        with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(content, format=form)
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
