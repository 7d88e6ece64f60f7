"""What the stand-ins for PyTorch and CuPy share. STAND_IN_LACKS takes away the "package", the "gpu" or the "state"."""

import os
from array import array
from types import SimpleNamespace

LACKS = os.environ.get("STAND_IN_LACKS")
if LACKS == "package":
    raise ImportError("it is\nnot installed")

cuda = SimpleNamespace(is_available=lambda: LACKS != "gpu")
int32 = "i"


class Array:
    def __init__(self, values):
        self.values = values

    @classmethod
    def zeros(cls, length, dtype):
        return cls(memoryview(array(dtype, [0] * length)))

    def __getitem__(self, part):
        return type(self)(self.values[part])

    def increase(self, amount):
        self.values[0] = amount + (0 if LACKS == "state" else self.values[0])
        return self
