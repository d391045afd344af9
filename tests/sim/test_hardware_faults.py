"""Each handmade kernel runs clean on `sim`, and is caught once any one of its safeguards is left out."""

import numpy as np
import pytest
from sim.handmade import launch, scrambled

import tilecc as tc
from tilecc import f16, f32, i32
from tilecc.compiler.dialects import hardware, memory
from tilecc.compiler.dialects import simt as simt_ops
from tilecc.compiler.interpreter import SimulationError


@pytest.fixture(autouse=True)
def on_sim(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.delenv("TILECC_ARCH", raising=False)


def ring(code, has):
    """Thread 32 fills one slot twice, for the first warp to copy out."""
    buffer, barriers = code.shared(512), code.shared(16, "barriers")
    map = code.value(hardware.TensorMapOp(code.x, (0,), (256,), 0))

    def produce():
        for iteration in range(2):
            if has("wait for empty"):
                code.mbarrier("wait", barriers, 1 - iteration, offset=8)
            code.mbarrier("arrive_expect", barriers, 512 if has("right byte count") else 1024)
            code.tma_load(map, [256 * iteration], buffer, barriers)

    def consume():
        for iteration in range(2):
            if has("wait for full"):
                code.mbarrier("wait", barriers, iteration)
            code.write(code.out, code.read(buffer, 8, f16), 256 * iteration)
            if has("warp barrier"):
                code.insert(simt_ops.WarpBarrierOp())
            code.first_thread(lambda: code.mbarrier("arrive", barriers, offset=8))

    code.first_thread(lambda: [code.mbarrier("init", barriers, 1, offset) for offset in (0, 8)])
    if has("barrier after init"):
        code.barrier()
    code.when(code.apply("eq", code.thread, 32), produce)
    code.when(code.apply("lt", code.thread, 32), consume)


def product(code, has):
    buffer = code.shared(8192)
    code.write(buffer, code.read(code.x, 32))
    if has("proxy fence"):
        code.instruction("fence_async_shared")
    if has("barrier before"):
        code.barrier()
    matrix = code.descriptors(buffer, [0 if has("address inside") else 1024], 16, 1024, 128)
    pending = code.value(hardware.WgmmaOp(matrix, matrix, [], (f16, f16), [8], (1, 1, 1), (False, False)))
    result = code.value(hardware.ProductWaitOp(0 if has("full wait") else 1, [pending]))
    if has("barrier after"):
        code.barrier()
    code.write(buffer, result)


def bulk_store(code, has):
    buffer = code.shared(512)
    map = code.value(hardware.TensorMapOp(code.out, (0,), (256,), 0))

    def store():
        code.insert(
            hardware.TmaStoreOp(map, [code.int(0 if has("whole chunks") else 4000)], (buffer, code.int(0)))
        )
        if has("commit"):
            code.instruction("bulk_commit")
        if has("wait"):
            code.instruction("bulk_wait_read", 0)

    code.write(buffer, code.read(code.x, 8))
    code.instruction("fence_async_shared")
    code.barrier()
    code.first_thread(store)


def copy(code, has):
    buffer = code.shared(1024)
    sources = code.apply("add", code.own(1, 8), 0 if has("alignment") else 1)
    code.insert(hardware.CopyAsyncOp(code.x, sources, buffer, code.own(1, 16), code.int(16)))
    code.instruction("copy_commit")
    code.instruction("copy_wait", 0 if has("full wait") else 1)
    if has("barrier"):
        code.barrier()
    code.write(code.out, code.value(memory.ReadOp(buffer, code.thread, f16)))


def hand_over(code, has):
    """The first warp writes for the second, across a named barrier."""
    buffer, place = code.shared(128), code.apply("and", code.thread, 31)

    def give():
        if not has("order"):
            code.instruction("barrier_arrive", 2, 64)
        code.insert(memory.WriteOp(buffer, place, code.thread))
        if has("order") and has("arrival"):
            code.instruction("barrier_arrive", 2, 64)

    def take():
        code.barrier((2, 64))
        code.write(code.out, code.cast(code.value(memory.ReadOp(buffer, place, i32)), f16))

    code.branch(code.apply("lt", code.thread, 32), give, take)


def cluster(code, has):
    """Each block signals the other. A relaxed barrier does not show that the signal has arrived."""
    barriers = code.shared(8, "barriers")
    code.first_thread(lambda: code.mbarrier("init", barriers, 1))
    if has("fence"):
        code.instruction("fence_mbarrier_init")
    code.instruction("cluster_barrier")
    code.first_thread(lambda: code.mbarrier("arrive_remote", barriers, code.apply("xor", code.rank, 1)))
    if has("wait before exit"):
        code.first_thread(lambda: code.mbarrier("wait", barriers))
    code.instruction("cluster_barrier")


def vectors(code, has):
    offsets = code.apply("add", code.own(1, 4), (not has("alignment")) + 4000 * (not has("bounds")))
    code.write(code.out, code.value(memory.ReadOp(code.x, offsets, f16, 4)))


SHAPES = {ring: (64, 1), product: (128, 1), bulk_store: (32, 1), cluster: (32, 2)}
FAULTS = [
    (ring, "wait for empty", "race", "too many arrivals|data race"),
    (ring, "wait for full", "race", "data race on `buffer"),
    (ring, "warp barrier", "race", "data race on `buffer"),
    (ring, "right byte count", "deadlock", "simt.mbarrier"),
    (ring, "barrier after init", "race", "may not be initialised"),
    (product, "proxy fence", "race", "no proxy fence"),
    (product, "barrier before", "race", "nothing orders"),
    (product, "barrier after", "race", "asynchronous operation of block 0 reads"),
    (product, "full wait", "race", "may be unfinished"),
    (product, "address inside", "bounds", "out of bounds"),
    (bulk_store, "commit", "race", "may exit"),
    (bulk_store, "wait", "race", "may exit"),
    (bulk_store, "whole chunks", "bounds", "past a row of 4099"),
    (copy, "full wait", "race", "asynchronous operation of block 0 writes"),
    (copy, "barrier", "race", "asynchronous operation of block 0 writes"),
    (copy, "alignment", "alignment", "16-byte"),
    (hand_over, "order", "race", "data race"),
    (hand_over, "arrival", "deadlock", "32 from thread 32"),
    (cluster, "fence", "race", "may not be initialised"),
    (cluster, "wait before exit", "race", "may exit"),
    (vectors, "alignment", "alignment", "8-byte"),
    (vectors, "bounds", "bounds", "out of bounds"),
]


def run(build, missing=None):
    out, x = tc.zeros(4099, f16), scrambled(4096, f16)
    launch(lambda code: build(code, lambda part: part != missing), out, x, *SHAPES.get(build, (64, 1)))
    return out.numpy(), x.numpy()


@pytest.mark.parametrize(("build", "missing", "kind", "message"), FAULTS)
def test_a_missing_safeguard_is_caught(build, missing, kind, message):
    with pytest.raises(SimulationError, match=message) as caught:
        run(build, missing)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("build", "copied"),
    [(ring, 512), (bulk_store, 256), (copy, 64), (vectors, 256), (product, 0), (cluster, 0)],
)
def test_with_every_safeguard_the_kernel_runs(build, copied):
    out, x = run(build)
    np.testing.assert_array_equal(out, np.pad(x[:copied], (0, len(out) - copied)))


def test_a_named_barrier_hands_data_over():
    np.testing.assert_array_equal(run(hand_over)[0][32:64], np.arange(32))


def test_the_gaps_of_a_view_are_out_of_bounds():
    def build(code):
        code.write(code.out, code.read(code.x, 1))

    with pytest.raises(SimulationError, match=r"thread 5 .* outside"):
        launch(build, tc.zeros(8, f32), tc.zeros((2, 8), f32)[:, :5], 8)
