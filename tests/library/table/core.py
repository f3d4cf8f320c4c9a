"""What the frontend translates itself."""

import numpy as np
from rows import row

ROWS = [
    row(np.sum, "mn", axis=0),
    row(np.max, "mn", axis=1, compiled=True),
    row(np.add, "mn", "mn"),
]
