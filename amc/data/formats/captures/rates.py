"""Bringing the recordings of a dataset to one sample rate, which a model would otherwise learn."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction

from amc.data.formats.account import Account, count
from amc.dsp.front_end.tuning import MOST_PHASES, nearest_ratio
from amc.errors import UserError

_UNEVEN = 0.2


def common_rate(
    pairs: Iterable[tuple[int, float | None]], wanted: float | None, account: Account
) -> tuple[float | None, dict[float | None, Fraction]]:
    """From the class and rate of each stretch: the rate of all frames, if known, and the ratio for each rate."""
    by_class: dict[int, Counter[float | None]] = defaultdict(Counter)
    for label, rate in pairs:
        by_class[label][rate] += 1
    rates = set().union(*by_class.values())
    known = sorted(rate for rate in rates if rate)
    # Rates that the classes share alike tell nothing of the class. The lowest leaves no empty band to tell it by.
    shares = [[own[rate] / own.total() for own in by_class.values()] for rate in known]
    telling = len(known) > 1 and any(not min(each) or max(each) - min(each) > _UNEVEN for each in shares)
    everything = sum(by_class.values(), Counter[float | None]())
    if telling and wanted is None and 2 * everything[None] > everything.total():
        account.remarks.append("Sample rates differ, but most captures state none, so none was resampled.")
        telling = False
    target = min(known) if wanted is None and telling else wanted
    ratios = dict.fromkeys(rates, Fraction(1))
    if not target:
        return (known[0] if len(rates) == len(known) == 1 else None), ratios
    for rate in known:
        if not (ratio := nearest_ratio(Fraction(target) / Fraction(rate))):
            raise UserError(
                f"The rates {hertz(rate)} and {hertz(target)} are over {MOST_PHASES:,} times apart. "
                "Choose another with --sample-rate, or give --sample-rate 0 to leave them as they are."
            )
        ratios[rate] = ratio
    if changed := [rate for rate in known if ratios[rate] != 1]:
        which = hertz(changed[0]) if len(changed) == 1 else count(len(changed), "other rate")
        unknown = ", and those that state no rate are as they were" * (None in rates)
        advice = " --sample-rate chooses another." * (not wanted)
        account.remarks.append(f"Captures at {which} were resampled to {hertz(target)}{unknown}.{advice}")
    return (target if wanted or None not in rates else None), ratios


def hertz(rate: float) -> str:
    return f"{rate:,.10g} Hz"
