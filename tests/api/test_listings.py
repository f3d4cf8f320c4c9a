import numpy as np
from IPython.core.formatters import DisplayFormatter

import s2sgrad as sg


@sg.differentiate
def clipped(x):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i - 1]) if x[i] < 0 else len("<script>")
    return x[-1]


def test_a_notebook_shows_source_and_explanations_highlighted():
    for text in (clipped.grad.source(np.ones(9)), clipped.grad.explain(np.ones(9))):
        shown, _ = DisplayFormatter().format(text)
        assert isinstance(text, str)
        assert shown["text/plain"] == text
        assert '<span style="color:' in shown["text/html"]
        assert "&lt;script&gt;" in shown["text/html"]
