"""One stateful message at a time, from Python: add one to a counter on the GPU, and read the sum.

Arguments: "torch" or "cupy", the number of counters, a file of keys, and a file for the replies.
For each line of input it sends every key once more, writes the replies and prints the median seconds of a call.
"""

import importlib
import sys
import time
from array import array
from pathlib import Path


def with_torch(torch, actors):
    return torch.zeros(actors, dtype=torch.int32, device="cuda"), lambda cell: cell.add_(1).item()


def with_cupy(cupy, actors):
    add_one = cupy.RawKernel('extern "C" __global__ void add_one(int* cell) { *cell += 1; }', "add_one")

    def bump(cell):
        add_one((1,), (1,), (cell,))
        return cell.get()[0]

    return cupy.zeros(actors, dtype=cupy.int32), bump


def give_up(need):
    print(f"The baseline needs {need}.", flush=True)
    sys.exit()


def load(name):
    try:
        library = importlib.import_module(name)
    except (ImportError, OSError) as error:
        cause = " ".join(str(error).split())
        give_up(f"{name}, which Python could not import ({cause}). Install it, or set PYTHON to a Python that has it")
    if not library.cuda.is_available():
        give_up(f"{name} to see a GPU. Install a build of it for this machine's CUDA")
    return library


def main(name, actors, keys_file, replies_file):
    counters, bump = {"torch": with_torch, "cupy": with_cupy}[name](load(name), int(actors))
    # Slicing is slow in both libraries, so it is kept out of the time.
    cells = [counters[key : key + 1] for key in array("I", Path(keys_file).read_bytes())]
    print("ready", flush=True)

    for _ in sys.stdin:
        replies, seconds = array("I"), []
        for cell in cells:
            start = time.perf_counter()
            reply = bump(cell)
            seconds.append(time.perf_counter() - start)
            replies.append(int(reply))
        Path(replies_file).write_bytes(replies.tobytes())
        print(sorted(seconds)[len(seconds) // 2], flush=True)


main(*sys.argv[1:])
