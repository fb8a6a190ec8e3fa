"""`onnxfix reduce`: the smallest part of a model that fails as the whole does.

`reducer.py` has the steps. `parts.py` cuts a part out, `cases.py` gives it sizes and inputs, and `keeper.py` writes it.
"""

from .reducer import reduce_model

__all__ = ["reduce_model"]
