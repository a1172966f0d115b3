"""The results of a comparison or an experiment: a few small files, from which its whole report is drawn."""

import io
from dataclasses import dataclass

import pandas as pd

from amc.errors import UserError
from amc.reports.document import Document, Picture
from amc.reports.tables import Table
from amc.runs.tables import write_table
from amc.storage import Folder

STORED = "results.json"


@dataclass(frozen=True, kw_only=True)
class Stored:
    kind: str
    title: str
    classes: list[str]
    findings: list[str]
    method: list[str]
    commands: list[str]
    tables: dict[str, pd.DataFrame]
    """Each is kept as NAME.parquet."""

    def save(self, folder: Folder) -> None:
        """Where results.json exists, the tables belong to it."""
        folder.delete(STORED)
        for name, frame in self.tables.items():
            write_table(folder, name, dict(frame.items()))
        folder.write_json(STORED, vars(self) | {"tables": list(self.tables)})

    @classmethod
    def load(cls, folder: Folder) -> Stored:
        content = folder.read_json(STORED)
        files = {name: f"{name}.parquet" for name in content["tables"]}
        if missing := [file for file in files.values() if file not in folder.names()]:
            raise UserError(f"{folder} lacks {', '.join(missing)}, which its {STORED} lists.")
        content["tables"] = {name: pd.read_parquet(io.BytesIO(folder.read(file))) for name, file in files.items()}
        return cls(**content)

    def document(self, parts: list[Table | Picture]) -> Document:
        return Document(
            title=self.title, findings=self.findings, parts=parts, method=self.method, commands=self.commands
        )
