"""What the frontend translates itself."""

import numpy as np

from support.library.rows import row

ROWS = [
    row(np.add, "mn", "mn"),
]
