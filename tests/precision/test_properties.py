"""On seeded random graphs, a conversion that is called OK is valid, keeps its interface, and is close to FP32."""

import numpy as np
import onnx
import pytest

from tests.random_graphs import compose
from tests.support import fed_inputs, repair, run


@pytest.mark.parametrize("seed", range(3000, 3040))
def test_a_conversion_keeps_its_promises(seed):
    proto, (arrays, *_) = compose(seed)
    result, after = repair(proto, "11.1", precision="fp16", inputs=arrays)
    assert "internal-error" not in {finding.rule for finding in result.remaining}
    assert result.ok == repair(proto, "11.1")[0].ok
    onnx.checker.check_model(after, full_check=True)
    assert (fed_inputs(after), after.graph.output) == (fed_inputs(proto), proto.graph.output)
    for old, new in zip(run(proto, arrays), run(after, arrays), strict=True):
        np.testing.assert_allclose(new, old, atol=0.01 * np.abs(old[np.isfinite(old)]).max(initial=0))
    assert repair(after, "11.1", precision="fp16", inputs=arrays)[1] == after
