"""Every call that tilecc makes to the CUDA driver. Handles are plain integers, and failures are raised."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from cuda.bindings import driver as api

from tilecc.core.dtypes import DType
from tilecc.core.errors import DeviceError, OutOfMemoryError

OLDEST_DRIVER = 12080
"""CUDA 12.8, the first to assemble the PTX of every target."""

Enqueue = Callable[[], int]
"""It gives the driver's status. Unless that is 0, nothing was enqueued."""

_UPDATE = "update the NVIDIA driver"
_EXPLANATIONS = {
    "NO_DEVICE": "the NVIDIA driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    "STUB_LIBRARY": "libcuda is only a stub; install the NVIDIA driver and take stubs off LD_LIBRARY_PATH",
    "NOT_INITIALIZED": "CUDA cannot be used after a fork of a process that had used it; start workers "
    "with the `spawn` method",
    "SYSTEM_DRIVER_MISMATCH": "the NVIDIA kernel module and libcuda differ in version; reboot or reinstall",
    "UNSUPPORTED_PTX_VERSION": f"the NVIDIA driver is too old for this kernel's PTX; {_UPDATE}",
    "CALL_REQUIRES_NEWER_DRIVER": f"the NVIDIA driver is too old; {_UPDATE}",
    "STREAM_CAPTURE_UNSUPPORTED": "this cannot be done while a CUDA graph is being captured; run it once "
    "before the capture",
}
_TENSOR_MAP_TYPES = {"f16": "FLOAT16", "bf16": "BFLOAT16", "f32": "FLOAT32", "f64": "FLOAT64"}


@dataclass(frozen=True)
class GpuProperties:
    name: str
    capability: int
    """Ten times the compute capability."""
    multiprocessors: int
    shared_bytes: int
    memory_bytes: int
    has_pools: bool = True
    """Stream-ordered allocation, which some virtual GPUs and Windows drivers lack."""


class PeakRates(NamedTuple):
    cycles_per_second: int
    bytes_per_second: int


SIMULATED = GpuProperties("H100", 90, multiprocessors=132, shared_bytes=0, memory_bytes=0)
"""What `cpu` and `sim` pass for."""
SIMULATED_RATES = PeakRates(1_980_000_000, 3_350_000_000_000)


@dataclass(frozen=True)
class Geometry:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    overlaps_previous: bool = False
    is_cooperative: bool = False


def format_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


class Driver:
    """Making one starts the driver."""

    def __init__(self) -> None:
        try:
            self.version: int = self._call("cuDriverGetVersion")
        except (RuntimeError, OSError) as error:
            raise DeviceError(
                "no NVIDIA driver was found; install one, or set TILECC_DEVICE=cpu to run without a GPU"
            ) from error
        if self.version < OLDEST_DRIVER:
            raise DeviceError(
                f"the NVIDIA driver is too old: it supports CUDA {format_version(self.version)}, and tilecc "
                f"needs {format_version(OLDEST_DRIVER)}; {_UPDATE}"
            )
        self._call("cuInit", 0)
        self.gpu_count: int = self._call("cuDeviceGetCount")
        self._entry_points: dict[str, Any] = {}

    def _call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(api, function)(*arguments)
        if status:
            raise self.error(status, function)
        return results[0] if len(results) == 1 else results

    def error(self, status: Any, function: str, detail: str = "") -> DeviceError:
        status = api.CUresult(status)
        name = status.name.removeprefix("CUDA_ERROR_")
        if name == "OUT_OF_MEMORY":
            return OutOfMemoryError("the GPU is out of memory")
        return DeviceError(_EXPLANATIONS.get(name) or f"{function} failed with {status.name}{detail}")

    # Devices and contexts

    def _attribute(self, ordinal: int, name: str) -> int:
        which = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._call("cuDeviceGetAttribute", which, ordinal))

    def properties(self, ordinal: int) -> GpuProperties:
        attribute = partial(self._attribute, ordinal)
        return GpuProperties(
            self._call("cuDeviceGetName", 128, ordinal).partition(b"\0")[0].decode(),
            10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
            attribute("MULTIPROCESSOR_COUNT"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            self._call("cuDeviceTotalMem", ordinal),
            bool(attribute("MEMORY_POOLS_SUPPORTED")),
        )

    def peak_rates(self, ordinal: int) -> PeakRates:
        """Unlike the properties, these take the driver a millisecond to find."""
        attribute = partial(self._attribute, ordinal)
        return PeakRates(
            1000 * attribute("CLOCK_RATE"),
            # Memory moves data on both edges of its clock.
            2 * 1000 * attribute("MEMORY_CLOCK_RATE") * attribute("GLOBAL_MEMORY_BUS_WIDTH") // 8,
        )

    def primary_context(self, ordinal: int) -> Any:
        return self._call("cuDevicePrimaryCtxRetain", ordinal)

    def push_context(self, context: Any) -> None:
        self._call("cuCtxPushCurrent", context)

    def pop_context(self) -> None:
        api.cuCtxPopCurrent()

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def gpu_of(self, pointer: int) -> int:
        ordinal = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self._call("cuPointerGetAttribute", ordinal, pointer))

    # Memory

    def memory_info(self) -> tuple[int, int]:
        free, total = self._call("cuMemGetInfo")
        return free, total

    def create_pool(self, ordinal: int, kept_bytes: int) -> Any:
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = ordinal
        pool = self._call("cuMemPoolCreate", properties)
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(kept_bytes))
        return pool

    def trim_pool(self, pool: Any) -> None:
        self._call("cuMemPoolTrimTo", pool, 0)

    def allocate(self, size: int, pool: Any, stream: int) -> int:
        return int(self._call("cuMemAllocFromPoolAsync", size, pool, stream))

    def free(self, pointer: int, stream: int) -> None:
        self._call("cuMemFreeAsync", pointer, stream)

    def allocate_unpooled(self, size: int) -> int:
        return int(self._call("cuMemAlloc", size))

    def free_unpooled(self, pointer: int) -> None:
        """It may wait for the whole GPU."""
        self._call("cuMemFree", pointer)

    def allocate_mapped(self, size: int) -> int:
        """Host memory that kernels reach at the same address. It is never freed."""
        flags = api.CU_MEMHOSTALLOC_DEVICEMAP | api.CU_MEMHOSTALLOC_PORTABLE
        return int(self._call("cuMemHostAlloc", size, flags))

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._call("cuMemcpyAsync", target, source, size, stream)

    def upload_rows(self, target: int, pitch: int, source: int, width: int, rows: int, stream: int) -> None:
        copy, kinds = api.CUDA_MEMCPY2D(), api.CUmemorytype
        copy.srcMemoryType, copy.srcHost, copy.srcPitch = kinds.CU_MEMORYTYPE_HOST, source, width
        copy.dstMemoryType, copy.dstDevice, copy.dstPitch = kinds.CU_MEMORYTYPE_DEVICE, target, pitch
        copy.WidthInBytes, copy.Height = width, rows
        self._call("cuMemcpy2DAsync", copy, stream)

    def fill(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        """Repeats a pattern of 1, 2 or 4 bytes."""
        value = int.from_bytes(pattern, "little")
        self._call(f"cuMemsetD{8 * len(pattern)}Async", pointer, value, count, stream)

    # Streams and events

    def create_stream(self) -> int:
        return int(self._call("cuStreamCreate", api.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def destroy_stream(self, stream: int) -> None:
        self._call("cuStreamDestroy", stream)

    def synchronize_stream(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def create_event(self, timed: bool = False, sleeping: bool = False) -> int:
        flags = api.CUevent_flags
        untimed = 0 if timed else int(flags.CU_EVENT_DISABLE_TIMING)
        return int(self._call("cuEventCreate", untimed | sleeping * int(flags.CU_EVENT_BLOCKING_SYNC)))

    def destroy_event(self, event: int) -> None:
        self._call("cuEventDestroy", event)

    def record_event(self, event: int, stream: int) -> None:
        self._call("cuEventRecord", event, stream)

    def wait_event(self, stream: int, event: int) -> None:
        self._call("cuStreamWaitEvent", stream, event, 0)

    def synchronize_event(self, event: int) -> None:
        self._call("cuEventSynchronize", event)

    def event_is_done(self, event: int) -> bool:
        return self._is_ready("cuEventQuery", event)

    def stream_is_idle(self, stream: int) -> bool:
        return self._is_ready("cuStreamQuery", stream)

    def _is_ready(self, query: str, handle: int) -> bool:
        (status,) = getattr(api, query)(handle)
        if status and status != api.CUresult.CUDA_ERROR_NOT_READY:
            raise self.error(status, query)
        return not status

    def seconds_between(self, start: int, end: int) -> float:
        return float(self._call("cuEventElapsedTime", start, end)) / 1000

    # Graphs

    def is_capturing(self, stream: int) -> bool:
        if not stream:
            return False
        status, state = api.cuStreamIsCapturing(stream)  # Not by `_call`, as a launch may ask.
        if status:
            raise self.error(status, "cuStreamIsCapturing")
        return bool(state)

    @contextmanager
    def beside_captures(self) -> Iterator[None]:
        """Lets this thread manage memory and wait for streams without spoiling the capture of another."""
        relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        previous = self._call("cuThreadExchangeStreamCaptureMode", relaxed)
        try:
            yield
        finally:
            self._call("cuThreadExchangeStreamCaptureMode", previous)

    def capture_graph(self, stream: int, enqueue: Callable[[], None]) -> int:
        """An executable graph of what `enqueue` puts on the stream."""
        relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        self._call("cuStreamBeginCapture", stream, relaxed)
        try:
            enqueue()
        except BaseException:
            api.cuStreamEndCapture(stream)
            raise
        graph = self._call("cuStreamEndCapture", stream)
        try:
            return int(self._call("cuGraphInstantiate", graph, 0))
        finally:
            self._call("cuGraphDestroy", graph)

    def launch_graph(self, graph: int, stream: int) -> None:
        self._call("cuGraphLaunch", graph, stream)

    def destroy_graph(self, graph: int) -> None:
        """The driver lets launches in flight finish first."""
        self._call("cuGraphExecDestroy", graph)

    # Kernels

    def load_function(self, ptx: str, entry: str, shared_bytes: int) -> Any:
        """The driver assembles the PTX, and keeps the machine code in a disk cache of its own.

        `cuLink*` would hand that code back, but makes it relocatable, and then ignores `setmaxnreg`.
        """
        log, option = bytearray(8192), api.CUjit_option
        options = [
            option.CU_JIT_ERROR_LOG_BUFFER,
            option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            option.CU_JIT_GENERATE_LINE_INFO,
        ]
        status, module = api.cuModuleLoadDataEx(
            ptx.encode() + b"\0", len(options), options, [log, len(log), 1]
        )
        if status:
            raise self.error(status, "assembling PTX", ": " + log.partition(b"\0")[0].decode().strip())
        function = self._call("cuModuleGetFunction", module, entry.encode())
        if shared_bytes:
            limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, limit, shared_bytes)
        return function

    def resident_blocks(self, function: Any, geometry: Geometry, multiprocessors: int) -> int:
        """How many blocks the GPU holds at once. `geometry.grid` is one cluster."""
        cluster, (x, y, z) = geometry.grid[0], geometry.block
        if cluster > 1:
            clusters = self._call("cuOccupancyMaxActiveClusters", function, self.configure(geometry, 0))
            return int(clusters) * cluster
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(self._call(query, function, x * y * z, geometry.shared_bytes)) * multiprocessors

    def configure(self, geometry: Geometry, stream: int) -> Any:
        config = api.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = geometry.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = geometry.block
        config.sharedMemBytes, config.hStream = geometry.shared_bytes, api.CUstream(stream)
        if geometry.overlaps_previous:
            attribute = api.CUlaunchAttribute()
            attribute.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [attribute], 1
        elif geometry.is_cooperative:
            attribute = api.CUlaunchAttribute()
            attribute.id, attribute.value.cooperative = (
                api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                1,
            )
            config.attrs, config.numAttrs = [attribute], 1
        return config

    def launcher(self, config: Any, function: Any, parameters: int) -> Enqueue:
        launch = self._prepared("cuLaunchKernelEx", config.getPtr(), int(function), parameters, 0)
        vars(launch)["config"] = config  # It is given only the address.
        return launch

    def orderer(self, event: int, first: int, then: int) -> tuple[Enqueue, Enqueue]:
        """`record_event` on one stream, and `wait_event` on another."""
        return self._prepared("cuEventRecord", event, first), self._prepared(
            "cuStreamWaitEvent", then, event, 0
        )

    def capture_test(self, stream: int) -> tuple[Enqueue, object]:
        """`is_capturing` as a call, and an answer that is true or false after it."""
        answer = ctypes.c_int()
        return self._prepared("cuStreamIsCapturing", stream, ctypes.addressof(answer)), answer

    def _prepared(self, function: str, *words: int) -> Enqueue:
        """A call with no Python frame, where the bindings would convert each argument and the status.

        A launch may wait for room in a queue. The others keep the GIL, as in `torch.Stream.wait_stream`.
        """
        if function not in self._entry_points:
            found, _ = self._call("cuGetProcAddress", function.encode(), OLDEST_DRIVER, 0)
            prototype = ctypes.CFUNCTYPE if function == "cuLaunchKernelEx" else ctypes.PYFUNCTYPE
            self._entry_points[function] = prototype(ctypes.c_int)(int(found))
        return partial(self._entry_points[function], *map(ctypes.c_void_p.from_param, words))

    def encode_tensor_map(
        self,
        pointer: int,
        dtype: DType,
        extents: Sequence[int],
        steps: Sequence[int],
        box: Sequence[int],
        swizzle: int,
        rounds_to_tf32: bool,
    ) -> bytes:
        """`steps` are the byte strides of every axis but the first."""
        element = (
            "TFLOAT32" if rounds_to_tf32 else _TENSOR_MAP_TYPES.get(dtype.name, f"UINT{8 * dtype.itemsize}")
        )
        encoded = self._call(
            "cuTensorMapEncodeTiled",
            getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
            len(extents),
            pointer,
            [api.cuuint64_t(extent) for extent in extents],
            [api.cuuint64_t(step) for step in steps or (16,)],
            [api.cuuint32_t(size) for size in box],
            [api.cuuint32_t(1) for _ in box],
            api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{f'{swizzle}B' if swizzle else 'NONE'}"),
            api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        return ctypes.string_at(encoded.getPtr(), 128)
