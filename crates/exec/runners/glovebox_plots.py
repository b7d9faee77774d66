"""The matplotlib backend whose `show` adds the figures to the results."""

from matplotlib.backends.backend_agg import FigureCanvasAgg

from glovebox_display import show_figures

FigureCanvas = FigureCanvasAgg


def show(*_: object, **__: object) -> None:
    show_figures()
