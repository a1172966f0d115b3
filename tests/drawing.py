"""What a reader would notice in a figure."""

import itertools

from matplotlib.backends.backend_agg import FigureCanvasAgg

from amc.reports.document import Picture


def check_legible(*contents):
    """Of pictures or documents: no text is cut off, and no tick's label prints over the next."""
    parts = [part for each in contents for part in getattr(each, "parts", [each])]
    for picture in (part for part in parts if isinstance(part, Picture)):
        figure = picture.figure
        FigureCanvasAgg(figure).draw()
        left, low, right, high = figure.get_tightbbox().extents
        assert min(left, low, figure.get_figwidth() - right, figure.get_figheight() - high) > -0.01, picture.name
        for axes in figure.axes:
            start, end = axes.get_xlim()
            ticks = [text for text in axes.get_xticklabels(which="both") if start <= text.get_position()[0] <= end]
            boxes = [text.get_window_extent() for text in ticks if text.get_text() and not text.get_rotation()]
            assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), picture.name
