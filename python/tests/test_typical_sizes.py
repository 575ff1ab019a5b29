"""`typical=`, which steers schedules and leaves dims dynamic."""

import numpy as np
import pytest
from models import WEIGHT, product, rows

import tensmith
import tensmith.backend


def test_a_model_takes_other_sizes_than_the_typical():
    x = rows(0)[:3]
    np.testing.assert_array_equal(tensmith.compile(product(), typical={"n": 4096})(x), x @ WEIGHT)


@pytest.mark.parametrize("prepare", [tensmith.compile, tensmith.backend.prepare])
def test_wrong_typical_sizes_are_refused(prepare):
    with pytest.raises(tensmith.Error, match="choose from n"):
        prepare(product(), typical={"batch": 8})
    for size in (-1, 2.5, "8"):
        with pytest.raises(ValueError, match="typical size of `n`"):
            prepare(product(), typical={"n": size})
