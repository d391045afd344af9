"""However a launch is repeated, it refuses what a first launch refuses. The driver is fake."""

import copy
import os
import sys
import warnings
import weakref
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from fake_cuda import MEMORY_BYTES
from fake_kernels import MANIFEST, Foreign, kernel_of

import tilecc as tc
from tilecc.jit.scripts import Script
from tilecc.runtime.faults import defer_host_error
from tilecc.runtime.work import Work

N = tc.symbols("N")


def shrink(z, x):
    x.storage.size = 28


def slide(z, x):
    """The storage is as large as before but starts earlier, so the same address is too near its end."""
    x.storage.pointer, x.offset = x.storage.pointer - 16, 4


def alias(z, x):
    x.storage = z.storage


def setting(**attributes):
    return lambda z, x: vars(x).update(attributes)


OF_THE_STORAGE = {
    "shrunk in place": shrink,
    "freed": lambda z, x: vars(x.storage).update(pointer=0, size=0),
    "slid": slide,
}
OF_THE_TENSOR = {
    "aliased": alias,
    "shorter": setting(shape=(4,)),
    "another dtype": setting(dtype="int32"),
    "negated": setting(negated=True),
    "on the host": setting(is_cuda=False, is_cpu=True),
    "on another kind of device": setting(is_cuda=False, device="xpu"),
    "overlapping itself": lambda z, x: vars(z).update(step=0),
}


def graph_of(launch):
    with tc.graph() as graph:
        launch()
    return graph.replay


def on_views(kernel, z, x):
    views = tc.asarray(z), tc.asarray(x)
    return lambda: kernel(*views)


def tuned(driver):
    """A `TunedKernel` whose compiled code the driver ignores."""

    @tc.autotune([{"warps": 1}])
    @tc.tile.kernel(tile=4)
    def shift(z: tc.Partition[tc.f32, N], x: tc.Tensor[tc.f32, N]):
        z.store(x.load_like(z))

    driver.kernels["shift"] = lambda read: ([], [], lambda: None)
    return shift


FOLLOW_THE_TENSOR = {
    "call": lambda kernel, z, x: lambda: kernel(z, x),
    "grid": lambda kernel, z, x: lambda: kernel[2](z, x),
    "prepared": lambda kernel, z, x: kernel.prepare(z, x),
    "partition": lambda kernel, z, x: lambda: kernel(tc.partition(z, 4), x),
    "stream": lambda kernel, z, x: lambda: kernel.options(stream=0)(z, x),
    "prepared on a stream": lambda kernel, z, x: kernel.options(stream=tc.Stream()).prepare(z, x),
}
FOLLOW_THE_STORAGE = {
    "views": on_views,
    "prepared views": lambda kernel, z, x: kernel.prepare(tc.asarray(z), tc.asarray(x)),
    "graph": lambda kernel, z, x: graph_of(lambda: kernel(z, x)),
    "graph of views": lambda kernel, z, x: graph_of(on_views(kernel, z, x)),
}
PATHS, CHANGES = FOLLOW_THE_TENSOR | FOLLOW_THE_STORAGE, OF_THE_STORAGE | OF_THE_TENSOR
CASES = [(path, change) for path in FOLLOW_THE_TENSOR for change in CHANGES]
CASES += [(path, change) for path in FOLLOW_THE_STORAGE for change in OF_THE_STORAGE]


def warmed(launch):
    for _ in range(4):
        launch().sync()
    return launch


@pytest.mark.parametrize("kind", ["bundled", "tuned"])
@pytest.mark.parametrize(("path", "change"), CASES)
def test_a_changed_tensor_is_refused(driver, torch, kind, path, change):
    z, x = torch.tensor([0] * 8), torch.tensor([1] * 8)
    used, fresh = (kernel_of(MANIFEST) if kind == "bundled" else tuned(driver) for _ in range(2))
    launch = warmed(PATHS[path](used, z, x))
    CHANGES[change](z, x)
    before = len(driver.launches), z.storage.version
    with pytest.raises(tc.LaunchError) as first:
        fresh(z, x)
    with pytest.raises(first.type, match="storage" if change in OF_THE_STORAGE else None):
        launch()
    assert driver.is_idle and (len(driver.launches), z.storage.version) == before


@pytest.mark.parametrize("path", [*FOLLOW_THE_TENSOR, "views", "prepared views"])
def test_a_changed_setting_is_refused(torch, shift, monkeypatch, path):
    launch = warmed(PATHS[path](shift, torch.tensor([0] * 8), torch.tensor([1] * 8)))
    monkeypatch.setenv("TILECC_DEVICE", "abacus")
    with pytest.raises(tc.DeviceError, match="abacus"):
        launch()


@pytest.mark.parametrize("path", PATHS)
def test_a_check_that_failed_on_the_host_is_raised(torch, shift, path):
    launch = warmed(PATHS[path](shift, torch.tensor([0] * 8), torch.tensor([1] * 8)))
    defer_host_error(tc.KernelError("earlier"))
    with pytest.raises(tc.KernelError, match="earlier"):
        launch()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("change", ["read-only", "resized"])
def test_a_changed_numpy_array_is_refused(driver, shift, path, change):
    z, x = np.zeros(8, np.float32), np.ones(8, np.float32)
    launch = warmed(PATHS[path](shift, z, x))
    if change == "resized":
        z.resize(2, refcheck=False)
    else:
        z.flags.writeable = False
    before = len(driver.launches)
    with pytest.raises(tc.ContractError):
        launch()
    assert len(driver.launches) == before


@pytest.mark.parametrize("path", ["call", "grid", "partition", "stream"])
@pytest.mark.parametrize("last", ["mode", "tensor"])
def test_a_lost_gradient_is_warned_of(torch, shift, path, last):
    z, x = torch.tensor([0] * 8), torch.tensor([1] * 8)
    torch.is_recording, x.requires_grad = last != "mode", last != "tensor"
    with warnings.catch_warnings(action="error"):
        launch = warmed(PATHS[path](shift, z, x))
    torch.is_recording = x.requires_grad = True
    with pytest.warns(tc.GradientWarning, match="`shift`"):
        launch()


def test_a_graph_runs_no_stage_if_a_later_one_is_refused(torch, shift):
    z, x, host = tc.zeros(8), torch.tensor([1] * 8), np.zeros(8, np.float32)
    with tc.graph() as graph:
        z.fill(1)
        shift(host, x)
    shrink(z, x)
    with pytest.raises(tc.ContractError, match="storage"):
        graph.replay()
    assert z.tolist() == [0] * 8


def test_layouts_and_streams_may_alternate_at_the_same_addresses(driver, torch, shift):
    z, x, side = torch.tensor([0] * 8), torch.tensor([1] * 8), driver.create_stream()
    for by, (length, torch.stream) in enumerate([(8, 0), (4, 0), (4, side)] * 4):
        z.shape = x.shape = (length,)
        shift(z, x, by % 2).sync()
        geometry, stream = driver.launches[-1]
        assert (geometry.grid[0], stream, z.values()[-1]) == (length // 4, torch.stream, 1 + by % 2)


def test_tensors_in_tuples_take_the_fast_path_and_are_checked_there(driver, torch, monkeypatch):
    @tc.tile.kernel(tile=4)
    def shift(zs: tuple[tc.Partition[tc.f32, N], ...], xs: tuple[tc.Tensor[tc.f32, N], float]):
        zs[0].store(xs[0].load_like(zs[0]))

    launched = []
    driver.kernels["shift"] = lambda read: ([], [], partial(launched.append, read(0, "Q")))
    z, x = torch.tensor([0] * 8), torch.tensor([1] * 8)
    launches = warmed(lambda: shift([z], (x, 1.0))), warmed(shift.prepare([z], (x, 1.0)))
    with monkeypatch.context() as patch:
        patch.delattr("tilecc.jit.requests.Request.of")
        for launch in launches:
            launch().sync()
    assert launched == [z.data_ptr()] * 10
    alias(z, x)
    for launch in launches:
        with pytest.raises(tc.AliasError, match=r"`zs\[0\]`, which overlaps `xs\[0\]`"):
            launch()


@pytest.fixture
def ordered(monkeypatch):
    """Grows with each launch that takes the steps which order it after other streams."""
    works, run = [], Work.run
    monkeypatch.setattr(Work, "run", lambda work, *stream: works.append(None) or run(work, *stream))
    return works


def test_own_arrays_are_ordered_only_when_the_stream_changes(driver, shift, ordered):
    streams, (a, b) = [tc.Stream(), tc.Stream()], (tc.zeros(8), tc.zeros(8))
    ordered.clear()
    for step in range(12):
        shift.options(stream=streams[step // 4 % 2])(b, a)
        a, b = b, a
    # A change of stream costs a launch for each array, until that has been written there.
    assert len(ordered) == 6 and a.tolist() == [12] * 8


def test_tensors_on_another_stream_are_ordered_with_the_current_one(driver, torch, shift, ordered):
    a, b, side = torch.tensor([0] * 8), torch.tensor([0] * 8), driver.create_stream()
    for _ in range(6):
        assert shift.options(stream=side)(b, a).stream.handle == side
        shift(a, b)
    assert [stream for _, stream in driver.launches] == [side, 0] * 6 and len(ordered) == 1
    assert tc.asarray(a).tolist() == [12] * 8
    torch.stream = driver.create_stream()
    with pytest.raises(tc.LaunchError, match="captured stream"):
        driver.capture_graph(torch.stream, lambda: shift.options(stream=side)(b, a))


@pytest.mark.parametrize("is_prepared", [False, True])
def test_tensors_on_an_own_stream_are_held_at_every_launch(driver, torch, shift, ordered, is_prepared):
    z, x, kernel = torch.tensor([0] * 8), torch.tensor([0] * 8), shift.options(stream=tc.Stream())
    repeat = warmed(kernel.prepare(z, x) if is_prepared else partial(kernel, z, x))
    shift(x, torch.tensor([4] * 8))
    ordered.clear()
    launch, storage = repeat(), weakref.ref(x.storage)
    del x, repeat
    assert storage() is not None and not ordered
    launch.sync()
    assert storage() is None and z.values()[0] == 6


def test_repeats_on_an_own_stream_are_held_until_the_last_is_done(driver, torch, shift):
    z, x, kernel = torch.tensor([0] * 8), torch.tensor([1] * 8), shift.options(stream=tc.Stream())
    warmed(partial(kernel, z, x))
    kernel(z, x), kernel(z, x)
    storage, handle = weakref.ref(x.storage), kernel._stream.handle
    del x, kernel
    tc.Stream().sync()
    assert storage() is not None and handle in driver.streams
    tc.synchronize()
    assert storage() is None and handle not in driver.streams


def test_a_new_storage_at_the_same_address_is_held_too(torch, shift):
    z, x, kernel = torch.tensor([0] * 8), torch.tensor([1] * 8), shift.options(stream=tc.Stream())
    warmed(partial(kernel, z, x))
    kernel(z, x)
    old, x.storage = x.storage, copy.copy(x.storage)
    old.pointer, storage = 0, weakref.ref(x.storage)
    kernel(z, x)
    del x
    assert storage() is not None


def test_tensors_held_for_an_own_stream_do_not_pile_up(driver, torch, shift, monkeypatch):
    monkeypatch.setattr("tilecc.runtime.retention._MOST_LEASES", 2)
    z, kernel, storages = torch.tensor([0] * 8), shift.options(stream=tc.Stream()), []
    for _ in range(8):
        kernel(z, x := torch.tensor([1] * 8))
        storages.append(weakref.ref(x.storage))
        driver.synchronize()
    assert [storage() for storage in storages[:4]] == [None] * 4


def test_a_small_view_counts_for_all_the_storage_that_it_holds(driver, torch, shift):
    z, kernel, storages = torch.tensor([0] * 8), shift.options(stream=tc.Stream()), []
    for _ in range(8):
        x = torch.tensor([1] * 8)
        x.storage.size = MEMORY_BYTES // 16
        kernel(z, x)
        storages.append(weakref.ref(x.storage))
        del x
        driver.synchronize()
    assert [storage() for storage in storages[:6]] == [None] * 6
    small = torch.tensor([1] * 8)
    for _ in range(3):
        kernel(z, small)
        driver.synchronize()
    assert [storage() for storage in storages] == [None] * 8


def test_a_setting_is_seen_though_a_launch_came_in_the_midst_of_setting_it(torch, shift, monkeypatch):
    launch = warmed(partial(shift, torch.tensor([0] * 8), torch.tensor([1] * 8)))
    putenv = os.putenv
    with monkeypatch.context() as patch:
        patch.setattr(os, "putenv", lambda *setting: (putenv(*setting), launch()))
        monkeypatch.setenv("TILECC_DEVICE", "abacus")
    with pytest.raises(tc.DeviceError, match="abacus"):
        launch()


def test_holding_tensors_spoils_no_capture_of_their_stream(driver, torch, shift):
    z, x, stream = torch.tensor([0] * 8), torch.tensor([1] * 8), tc.Stream()
    warmed(partial(shift.options(stream=stream), z, x))()
    driver.capture_graph(stream.handle, tc.Stream().sync)
    assert not driver.violations


def test_a_stream_of_pytorch_may_be_captured_while_another_is_current(driver, torch, shift):
    z, x, handle = torch.tensor([0] * 8), torch.tensor([1] * 8), driver.create_stream()
    side = type("Stream", (), {"__module__": "torch.cuda.streams", "cuda_stream": handle})()
    launch = warmed(partial(shift.options(stream=side), z, x))
    assert launch().stream.owner is side
    assert len(driver.graphs[driver.capture_graph(handle, launch)]) == 1 and not driver.violations


@pytest.mark.parametrize("path", ["call", "prepared"])
def test_a_setting_is_seen_when_it_takes_the_place_of_another_variable(torch, shift, monkeypatch, path):
    monkeypatch.delenv("TILECC_DEVICE")
    monkeypatch.setattr("tilecc.runtime.devices._default_device", lambda: "cuda")  # The real one is cached.
    monkeypatch.setenv("UNRELATED", "1")
    launch = warmed(PATHS[path](shift, torch.tensor([0] * 8), torch.tensor([1] * 8)))
    monkeypatch.delenv("UNRELATED")
    monkeypatch.setenv("TILECC_DEVICE", "abacus")
    with pytest.raises(tc.DeviceError, match="abacus"):
        launch()


def test_a_handle_on_another_gpu_is_another_stream(driver, shift, monkeypatch):
    driver.gpu_count, z, x = 2, tc.zeros(8), tc.ones(8)
    theirs = shift(tc.zeros(8, device="cuda:1"), tc.ones(8, device="cuda:1")).stream
    warmed(lambda: shift.options(stream=0)(z, x))
    with pytest.raises(tc.LaunchError, match="its stream is"):
        shift.options(stream=theirs)(z, x)
    with tc.Stream("cuda:1") as dropped:
        warmed(lambda: shift(z, x))
    handle = dropped.handle
    del dropped
    monkeypatch.setattr(driver, "create_stream", lambda: driver.streams.add(handle) or handle)
    with tc.Stream("cuda:0"):
        assert shift(z, x).stream.handle == handle


def test_a_launch_keeps_the_very_stream_that_it_was_given(driver, torch, shift):
    z, x, handle = torch.tensor([0] * 8), torch.tensor([1] * 8), driver.create_stream()
    wrapper = type("ExternalStream", (), {"__module__": "torch.cuda.streams", "cuda_stream": handle})()
    warmed(lambda: shift.options(stream=wrapper)(z, x))
    owner = SimpleNamespace(ptr=handle)
    assert shift.options(stream=owner)(z, x).stream.owner is owner


def test_entered_streams_may_alternate_at_the_same_addresses(driver, torch, shift):
    z, x, streams = torch.tensor([0] * 8), torch.tensor([1] * 8), [tc.Stream(), tc.Stream()]
    for stream in [*streams, None] * 3:
        with stream or nullcontext():
            shift(z, x).sync()
        assert driver.launches[-1][1] == (stream.handle if stream else 0)


def test_a_stream_stays_with_the_kernel_that_was_given_it(driver):
    kernel, z, x, stream = tuned(driver), tc.zeros(8), tc.ones(8), tc.Stream()
    on_stream, handle = kernel.options(stream=stream), stream.handle
    for each in (on_stream.options(tile=8), kernel.options(tile=8), on_stream, kernel) * 2:
        each(z, x)
    assert [stream for _, stream in driver.launches] == [handle, 0] * 4
    del z, x, stream, on_stream, each
    assert handle not in driver.streams


def test_a_kernel_and_its_copy_on_a_stream_show_the_same_tuning(driver):
    kernel = tuned(driver)
    on_stream = kernel.options(stream=tc.Stream())
    kernel(tc.zeros(8), tc.ones(8))
    assert on_stream.best_config is kernel.best_config is not None


def test_a_tuned_kernel_with_a_tuple_does_not_keep_its_first_stream(driver):
    @tc.autotune([{"warps": 1}])
    @tc.tile.kernel(tile=4)
    def shift(z: tc.Partition[tc.f32, N], xs: tuple[tc.Tensor[tc.f32, N], ...]):
        z.store(xs[0].load_like(z))

    driver.kernels["shift"] = lambda read: ([], [], lambda: None)
    handle = shift.options(stream=tc.Stream())(tc.zeros(8), (tc.ones(8),)).stream.handle
    assert shift.best_config == {"warps": 1} and handle not in driver.streams


def test_a_tuned_kernel_asks_its_grid_function_and_its_key_at_each_launch(driver, ordered):
    @tc.autotune([{"STEP": 2}, {"STEP": 4}], key=["count"])
    @tc.simt.kernel(block=32)
    def touch(z: tc.Atomic[tc.f32, N], count: int, STEP: tc.Const[int]):
        z.add(0, STEP)

    driver.kernels["touch"], z = lambda read: ([], [], lambda: None), tc.zeros(8)
    launch = touch[lambda arguments: arguments["count"] // arguments["STEP"]]
    launch(z, 40), launch(z, 60), ordered.clear()
    for count in (40, 60, 40):
        launch(z, count)
        assert driver.launches[-1][0].grid[0] == count // touch.best_config["STEP"]
    trials = touch.trials
    assert not ordered
    touch[3](z, 40), touch[3](z, 40)
    assert touch.trials is trials
    touch[3](z, 4000)
    assert touch.trials is not trials


def test_a_launch_keeps_its_parameters_while_another_thread_packs_the_same(driver, shift, monkeypatch):
    z, x, pack, enqueues = tc.zeros(8), tc.ones(8), Script.pack, []

    def twice(script, packed, *arguments):
        pack(script, packed, *arguments)
        enqueues.append((packed.enqueue, weakref.ref(packed.ready[0].parameters._buffer)))
        pack(script, packed, *arguments)

    monkeypatch.setattr(Script, "pack", twice)
    shift(z, x), shift(z, x)
    assert [buffer() is not None for _, buffer in enqueues] == [True]


def test_cupy_arrays_repeat_on_their_current_stream_and_are_held(driver, shift, monkeypatch):
    class ndarray:
        shape, strides, dtype, device = (8,), (4,), np.dtype("f4"), SimpleNamespace(id=0)

        def __init__(self):
            self.data = SimpleNamespace(ptr=Foreign(driver, 8).pointer)

    current = SimpleNamespace(ptr=0)
    cupy = SimpleNamespace(ndarray=ndarray, cuda=SimpleNamespace(get_current_stream=lambda gpu: current))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    z, x = ndarray(), ndarray()
    prepared = warmed(shift.prepare(z, x))
    monkeypatch.delattr("tilecc.jit.requests.Request.of")
    current.ptr = driver.create_stream()
    prepared()
    reference = weakref.ref(other := ndarray())
    launch = shift(z, other, 2.0)
    del other
    assert reference() is not None and [stream for _, stream in driver.launches[-2:]] == [current.ptr] * 2
    launch.sync()
    assert reference() is None and tc.asarray(z).tolist() == [7] * 8
