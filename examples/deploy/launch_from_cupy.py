"""Launches a bundle's PTX from CuPy, with no tilecc: the kernel ABI at work.

    tilecc build examples/add.py::add -D T=f32 --arch sm_80 -o add.tcb
    python examples/deploy/launch_from_cupy.py add.tcb

Nothing here checks the contract. The caller answers for the shapes, strides, alignment and aliasing that
the manifest states.
"""

import json
import math
import sys
import tempfile
import zipfile
from pathlib import Path

import cupy
import numpy as np


def launch(bundle, name, **arrays):
    """Runs a tile kernel that has a partition, and no scalar or tensor map."""
    with zipfile.ZipFile(bundle) as archive:
        (kernel,) = (
            each for each in json.loads(archive.read("bundle.json"))["kernels"] if each["name"] == name
        )
        variant = kernel["variants"][0]  # The first target's, for arrays of any size.
        manifest, ptx = variant["manifest"], archive.read(variant["ptx"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(ptx)
        function = cupy.RawModule(path=f"{folder}/kernel.ptx").get_function(manifest["entry"])
    function.max_dynamic_shared_size_bytes = manifest["shared_bytes"]

    output = next(each for each in manifest["arguments"] if each.get("ownership") == "partition")
    pieces = zip(arrays[output["name"]].shape, output["piece"], strict=True)
    grid = [1 if size is None else -(-extent // size) for extent, size in pieces]
    fault = cupy.zeros(8, np.int32)

    def value_of(slot):
        array, index = arrays.get(slot["name"]), slot["index"]
        match slot["kind"]:
            case "pointer":
                return array
            case "extent":
                return np.int64(array.shape[index])
            case "stride":
                return np.int64(array.strides[index] // array.itemsize)
            case "grid":
                return np.int64(grid[index])
            case "fault_record":
                return fault
            case "fault_token":
                return np.int32(0)
        raise NotImplementedError(f"this example does not fill a {slot['kind']} slot")

    # One block for each piece suits both schedules of a tile kernel.
    blocks = -(-math.prod(grid) // manifest["cluster"]) * manifest["cluster"]
    parameters = tuple(map(value_of, manifest["slots"]))
    function((blocks,), tuple(manifest["block"]), parameters, shared_mem=manifest["shared_bytes"])
    state, _, site = fault.get()[:3]
    if state:
        raise RuntimeError(f"a device check failed: {manifest['checks'][site]}")


if __name__ == "__main__":
    x = cupy.asarray(np.arange(10_000, dtype=np.float32))
    z = cupy.zeros(10_000, np.float32)
    launch(sys.argv[1], "add", z=z, x=x, y=x)
    np.testing.assert_array_equal(z.get(), 2 * x.get())
    print("the bundle's PTX ran from CuPy")
