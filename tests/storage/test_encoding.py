import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from compoundrl.storage.encoding import packed, unpacked

DTYPES = st.sampled_from(["?", "u1", "i2", "u4", "i8", "f2", "f4", "f8", ">f8"])


@given(st.dictionaries(st.text(min_size=1, max_size=3), arrays(DTYPES, array_shapes(min_dims=0, min_side=0))))
def test_safetensors_reads_back_any_arrays_in_any_memory_order(tensors):
    found, header = unpacked(packed({name: one.T for name, one in tensors.items()}, about={"text": "é"}))
    assert (found.keys(), header) == (tensors.keys(), {"about": {"text": "é"}})
    for name, one in tensors.items():
        np.testing.assert_array_equal(found[name], one.T.astype(one.dtype.newbyteorder("=")), strict=True)
