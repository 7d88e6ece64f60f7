from stand_in import Array, cuda, int32


class Tensor(Array):
    add_ = Array.increase

    def item(self):
        (value,) = self.values
        return value


def zeros(length, *, dtype, device):
    assert device == "cuda"
    return Tensor.zeros(length, dtype)
