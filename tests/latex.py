"""Really compiling what reports write."""

import re
import shutil
import subprocess

import pytest


def typeset(body, folder, layout="", package=None):
    """The text of the PDF, in `article`. Nothing may stick out of its column."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("It needs texlive-latex-base and poppler-utils.")
    preamble = rf"\documentclass[{layout}]{{article}}" + (rf"\usepackage{{{package}}}" if package else "")
    (folder / "paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n")
    options = {"cwd": folder, "capture_output": True, "text": True, "errors": "replace", "timeout": 100}
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], **options)
    assert done.returncode == 0, done.stdout
    assert not (excess := re.findall(r"Overfull \\hbox.*|Float too large.*", done.stdout)), excess
    return subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], check=True, **options).stdout


def floats(files):
    return "\n".join(rf"\begin{{table}}\centering\input{{{file}}}\end{{table}}\clearpage" for file in files)
