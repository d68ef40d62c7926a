from itertools import pairwise

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fmseq.reporting.figures import logarithmic_x


@pytest.mark.parametrize("times", [(0.3, 5.2), (0.55, 17), (2.1, 2.9), (4, 4), (11, 850), (0.4, 5007)])
def test_the_labels_of_a_time_axis_are_plain_numbers_that_stand_apart(times):
    figure = Figure(figsize=(3.5, 2))
    canvas, axes = FigureCanvasAgg(figure), figure.subplots()
    axes.plot(times, (1, 2))
    logarithmic_x(axes)
    canvas.draw()
    low, high = axes.get_xlim()
    shown = [each for each in axes.get_xticklabels(which="both") if each.get_text()]
    shown = [each for each in shown if low <= each.get_position()[0] <= high]
    assert len(shown) >= 2
    assert [float(each.get_text()) for each in shown] == pytest.approx([each.get_position()[0] for each in shown])
    assert all(left.get_window_extent().x1 < right.get_window_extent().x0 for left, right in pairwise(shown))
