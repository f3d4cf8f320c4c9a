"""What the frontend translates itself."""

import numpy as np
from rows import row

ROWS = [
    row(np.add, "mn", "mn"),
]
