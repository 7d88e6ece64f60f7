from stand_in import Array, cuda, int32


class ndarray(Array):
    def get(self):
        return self.values.tolist()


zeros = ndarray.zeros


def RawKernel(code, name):
    assert f'extern "C" __global__ void {name}(' in code
    return lambda grid, block, args: args[0].increase(grid[0] * block[0])
