"""Type aliases for NumPy arrays, by dtype."""

import numpy as np
from numpy.typing import NDArray

Uint8Array = NDArray[np.uint8]
Float64Array = NDArray[np.float64]
Int64Array = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
