"""Other libraries' arrays, in both directions. A test is skipped where its library is missing."""

import gc
import importlib
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, f32, simt, tile
from tilecc.runtime import dlpack

T, N = tc.symbols("T N")
SLOW = 2_000_000
"""Turns of `slow_copy` that outlast the host's next few calls."""


@tile.kernel(tile=128)
def add(z: Partition[T, N], x: Tensor[T, N], y: Tensor[T, N] | None = None, SCALE: Const[int] = 1):
    z.store(x.load_like(z) * SCALE + (0 if y is None else y.load_like(z)))


@simt.kernel(block=128, domain="z")
def slow_copy(z: DisjointSlice[f32, N], x: Tensor[f32, N], iterations: int):
    i = simt.index()
    if i < len(z):
        position = i
        for _ in range(iterations):
            position = (position + 1) % len(z)
        z[i] = x[(position - iterations) % len(z)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def where(device):
    """PyTorch's name for the device."""
    return "cuda" if device == "cuda" else "cpu"


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.mark.parametrize("dtype", [tc.f32, tc.bf16])
def test_dlpack_in_both_directions(device, dtype):
    z, x = tc.zeros(16, dtype), tc.array(np.arange(16), dtype)
    add(OnlyDLPack(z[::2]), OnlyDLPack(x[8:])).sync()
    assert z.numpy().astype(int)[:4].tolist() == [8, 0, 9, 0]


def test_dlpack_takes_a_negative_stride_that_was_divided_as_unsigned():
    class LikeCuPy:
        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __dlpack__(self, **options):
            capsule = x.__dlpack__(**options)
            dlpack._open(capsule)[0].strides[0] = (2**64 - x.itemsize) // x.itemsize
            return capsule

    z, x = np.zeros(8, np.float32), np.arange(8, dtype=np.float32)[::-1]
    add(z, LikeCuPy()).sync()
    assert_array_equal(z, x)


@pytest.mark.parametrize("copy", [None, False, True])
def test_dlpack_flags_a_copy_and_nothing_else(device, copy):
    capsule = tc.ones(4).__dlpack__(max_version=(1, 0), copy=copy)
    assert dlpack._open(capsule)[1] == (2 if copy else 0)


@pytest.mark.parametrize("producer", ["flags it", "refuses to share"])
def test_a_copy_made_by_a_dlpack_producer_is_read_and_never_written(device, producer):
    class Copying:
        def __dlpack_device__(self):
            return dlpack.CPU, 0

        def __dlpack__(self, *, copy=None, **options):
            if producer == "flags it":
                return np.ones(4, np.float32).__dlpack__(copy=True, **options)
            if copy is False:
                raise BufferError("it cannot be shared")
            return np.ones(4, np.float32).__dlpack__(**options)

    add(z := np.zeros(4, np.float32), Copying())
    assert z.tolist() == [1] * 4
    with pytest.raises(tc.ContractError, match="DLPack producer"):
        add(Copying(), z)


def test_numpy_shares_a_host_array_and_keeps_it_alive():
    array = tc.zeros((3, 4), device="cpu")
    shared = np.from_dlpack(array.T)
    array.fill(5)
    del array
    gc.collect()
    assert_array_equal(shared, np.full((4, 3), 5, np.float32), strict=True)


def test_tensors_are_written_in_place_and_their_version_bumped(torch, where):
    x = torch.arange(300, device=where, dtype=torch.bfloat16).requires_grad_()
    z = torch.zeros(600, device=where, dtype=torch.bfloat16)
    for launches in range(1, 5):
        add(z[1::2], x, x)
        assert (z._version, x._version) == (launches, 0)
    assert torch.equal(z[1::2], 2 * x) and not z[::2].any()


def test_inference_mode(torch, where):
    with torch.inference_mode():
        z, x = torch.zeros(8, device=where), torch.ones(8, device=where)
        for _ in range(4):
            add(z, x, x)
    assert z.tolist() == [2] * 8


def test_autograd_notices_an_overwritten_input(torch, where):
    x = torch.ones(8, device=where, requires_grad=True)
    saved = x * 1
    loss = (saved * saved).sum()
    add(saved, torch.ones(8, device=where))
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_tensors_without_plain_memory_are_refused(torch, where):
    z = torch.zeros(4, device=where)
    negated = torch.ones(4, dtype=torch.complex64, device=where).conj().imag
    for x in (torch.ones(4, device="meta"), z.to_sparse(), negated):
        with pytest.raises(tc.ContractError):
            add(z, x)


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_view_of_a_fake_tensor_is_refused(torch, where):
    with importlib.import_module("torch._subclasses").FakeTensorMode():
        x = torch.ones(16, device=where)[8:]
    with pytest.raises(tc.ContractError, match="no memory"):
        add(torch.zeros(8, device=where), x)


@pytest.mark.parametrize("kept_bytes", [0, 60])
def test_a_view_of_a_shrunk_storage_is_refused(torch, where, kept_bytes):
    z, x = torch.zeros(8, device=where), torch.ones(16, device=where)[8:]
    prepared = add.prepare(z, x)
    for _ in range(3):
        add(z, x).sync()
    x.untyped_storage().resize_(kept_bytes)
    for launch in (prepared, lambda: add(z, x)):
        with pytest.raises(tc.ContractError, match="storage"):
            launch()


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("change", ["negated", "dtype", "shape", "strides", "shrunk"])
def test_a_repeated_launch_refuses_a_tensor_that_changed_at_its_address(torch, where, prepared, change):
    z, x = torch.zeros(128, device=where), torch.ones(128, device=where)
    launch, address, litter = add.prepare(z, x, x) if prepared else lambda: add(z, x, x), z.data_ptr(), []
    for mode in (torch.enable_grad, torch.inference_mode, torch.no_grad) * 2:
        with mode():
            launch().sync()
    if change == "shrunk":
        # The GPU's allocator soon hands the freed block out again.
        for _ in range(64):
            z.untyped_storage().resize_(0)
            z.untyped_storage().resize_(16)
            if z.data_ptr() == address:
                break
            z.untyped_storage().resize_(0)
            litter.append(torch.empty(4, device=where))
    else:
        views = {"negated": z._neg_view(), "dtype": z.view(torch.int32), "shape": z[:64]}
        z.data = views.get(change, z[:1].expand(128))
    with pytest.raises(tc.LaunchError):
        launch()


def test_a_wrapper_subclass_is_refused_by_name(torch, where):
    class Sharded(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            raise NotImplementedError(function)

    wrapper = torch.Tensor._make_wrapper_subclass(Sharded, (4,), dtype=torch.float32, device=where)
    with pytest.raises(tc.ContractError, match=r"subclass `Sharded`.*pass the plain tensor"):
        add(torch.zeros(4, device=where), wrapper)


@pytest.mark.parametrize("transform", ["grad", "vmap", "functionalize"])
def test_under_torch_func_plain_tensors_run_and_its_wrappers_are_refused(torch, where, transform):
    z, x = torch.zeros(4, device=where), torch.ones(4, device=where)

    def function(wrapped):
        for _ in range(3):
            add(middle := tc.empty_like(x), x, x)
            add(z, middle, x)
        with pytest.raises(tc.ContractError, match=r"torch\.func"):
            add(z, wrapped)
        return wrapped.sum()

    getattr(torch.func, transform)(function)(torch.ones(4, device=where))
    assert z.tolist() == [3] * 4


def test_library_helpers_keep_the_framework(torch, where):
    x = torch.arange(12.0, device=where).reshape(3, 4)
    z = tc.zeros_like(x, 3)
    add(z, tc.asarray(x).T[1])
    assert isinstance(z, torch.Tensor) and z.tolist() == [1, 5, 9]


def test_a_prepared_launch_follows_its_tensors(torch, where):
    z, x = torch.zeros(8, device=where), torch.ones(8, device=where)
    launch = add.prepare(z, x)
    launch()
    x.set_(torch.full((8,), 3.0, device=where))
    launch()
    assert z.tolist() == [3] * 8
    x.resize_(4)
    with pytest.raises(tc.ContractError):
        launch()


def test_custom_op_under_compile(torch, where, device):
    op = importlib.import_module("tilecc.torch").custom_op(f"tilecc_test::add_{device}", add)

    def model(x):
        z = torch.empty_like(x)
        op(z, x + 1, x, SCALE=3)
        return z * 2

    x = torch.arange(200.0, device=where)
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if where == "cuda" else "aot_eager")
    assert torch.equal(compiled(x), 8 * x + 6)
    torch.library.opcheck(op, (torch.empty_like(x), x))


def test_custom_op_with_an_optional_output(torch, where, device):
    @tile.kernel(tile=32)
    def mark(z: Partition[f32, N], also: Partition[f32, N] | None = None):
        z.store(1)
        if also is not None:
            also.store(2)

    op = importlib.import_module("tilecc.torch").custom_op(f"tilecc_test::mark_{device}", mark)

    def model(x):
        z, other, also = x.clone(), x.clone(), x.clone()
        op(z)
        op(other, also)
        return z + other + also

    z = torch.zeros(4, device=where)
    for run in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        assert run(z).tolist() == [4] * 4
    op(z, also=None)
    assert z._version > 0
    torch.library.opcheck(op, (z,))


def test_custom_op_keeps_defaults_that_a_schema_cannot_spell(torch, where, device):
    @tile.kernel(tile=32)
    def clamp(z: Partition[f32, N], low: float = -np.inf, high: f32 = np.float32(2)):  # noqa: B008
        z.store(tc.minimum(tc.maximum(z.load(), low), high))

    op = importlib.import_module("tilecc.torch").custom_op(f"tilecc_test::clamp_{device}", clamp)
    op(z := torch.tensor([-9.0, 9.0], device=where))
    assert z.tolist() == [-9, 2]
    op(z, 0.0)
    assert z.tolist() == [0, 2]


@pytest.mark.gpu
def test_mixed_devices_are_refused(torch, cuda):
    with pytest.raises(tc.ContractError, match="one device"):
        add(torch.zeros(4, device="cuda"), torch.ones(4))


@pytest.mark.gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_dropped_tensor_is_not_reused_while_it_is_read(torch, cuda, own_stream):
    z, side = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
    kernel = slow_copy.options(stream=tc.Stream()) if own_stream else slow_copy
    for _ in range(4):
        x = torch.ones(1024, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            launch = kernel(z, x, SLOW)
        del x
        litter = [torch.full((1024,), 9.0, device="cuda") for _ in range(8)]
        launch.sync()
        assert (z == 1).all()
        del litter


@pytest.mark.gpu
def test_launches_follow_the_current_stream(torch, cuda):
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(4):
            x, z = torch.zeros(1024, device="cuda"), torch.zeros(1024, device="cuda")
            torch.cuda._sleep(10_000_000)
            x.fill_(value)
            slow_copy(z, x, SLOW // 10)
            assert (z == value).all()


@pytest.mark.gpu
def test_other_threads_run_while_launches_on_a_side_stream_wait_for_room(torch, cuda):
    z, x = torch.zeros(128, device="cuda"), torch.ones(128, device="cuda")
    kernel, launched, seen = add.options(stream=torch.cuda.Stream()), [], []
    for _ in range(3):
        kernel(z, x)
    torch.cuda._sleep(3_000_000_000)
    (woken := torch.cuda.Event()).record()
    thread = threading.Thread(target=lambda: [launched.append(kernel(z, x)) for _ in range(20_000)])
    thread.start()
    while not woken.query():
        seen.append(len(launched))
        time.sleep(0.01)
    thread.join()
    # The launches stood still, short of their end, while this thread went on.
    assert 0 < seen[-1] < 20_000 and seen.count(seen[-2]) > 10 and (z == 1).all()


@pytest.mark.gpu
def test_capture_by_torch(torch, cuda):
    z, x, scratch = torch.zeros(256, device="cuda"), torch.ones(256, device="cuda"), tc.zeros(256)
    add(z, x, x)
    graph, dropped = torch.cuda.CUDAGraph(), tc.ones(256)
    with torch.cuda.graph(graph):
        del dropped
        add(scratch, x, x)
        for _ in range(3):
            add(middle := torch.empty_like(x), x, x)
        add(z, middle, scratch)
    del scratch
    x.fill_(5)
    graph.replay()
    assert (z == 20).all()


@pytest.mark.gpu
def test_torch_imports_an_array_in_stream_order(torch, cuda):
    for convert in (torch.from_dlpack, lambda array: torch.as_tensor(OnlyInterface(array), device="cuda")):
        z = tc.zeros(1024)
        slow_copy.options(stream=tc.Stream())(z, tc.ones(1024), SLOW)
        tensor = convert(z)
        assert (tensor == 1).all()
        tensor += 1
        assert (z.numpy() == 2).all()


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack, OnlyInterface])
def test_cupy(cuda, wrap):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(np.arange(1024, dtype=np.float32))
        z = cupy.zeros(1024, np.float32)
        launch = slow_copy(wrap(z), wrap(x[::-1]), SLOW)
        if wrap is OnlyDLPack:  # DLPack orders the producer before the consumer, and no more.
            launch.sync()
        assert_array_equal(z.get(), np.arange(1024)[::-1])
        exported = tc.zeros(1024)
        slow_copy(exported, x, SLOW)
        assert_array_equal(cupy.asarray(exported).get(), np.arange(1024))


@pytest.mark.gpu
def test_jax_is_read_and_never_written(cuda):
    jnp = pytest.importorskip("jax.numpy")
    x, z = jnp.arange(256, dtype=jnp.bfloat16), tc.zeros(256, tc.bf16)
    add(z, x, x)
    assert_array_equal(np.asarray(jnp.from_dlpack(z), np.float32), 2 * np.arange(256))
    with pytest.raises(tc.ContractError, match="read-only"):
        add(x, z)
