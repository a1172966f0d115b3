"""Names from users' files stay text, whatever they are written into."""

import re
import unicodedata

_GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu"),
    *("nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # which would join the end of the row before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # From the mathematical fonts, which every installation has as outlines.
    "±": r"\ensuremath{\,{\pm}\,}",
    "†": r"\ensuremath{^\dagger}",
    "\N{MINUS SIGN}": r"\ensuremath{-}",
    "\N{EN DASH}": "--",
    **{unicodedata.lookup(f"GREEK SMALL LETTER {n.replace('mb', 'm')}"): rf"\ensuremath{{\{n}}}" for n in _GREEK},
}


def for_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def for_spreadsheet(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def for_matplotlib(text: str) -> str:
    """It would typeset what lies between dollar signs."""
    return text.replace("$", r"\$")
