"""What `--precision` does once the graph is repaired. These steps may change the results, so each measures by how much.

`half.py` has the steps for FP16, in order. `int8.py` measures a requantized model.
"""

from .half import Lowered, to_half
from .int8 import FAR_OFF, requantization_error
from .measuring import magnitudes_by_name
from .retyping import widened

__all__ = ["FAR_OFF", "Lowered", "magnitudes_by_name", "requantization_error", "to_half", "widened"]
