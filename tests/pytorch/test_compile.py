"""Kernel calls and the library, as they are, under `torch.compile`."""

import gc
import math
import shutil
import weakref

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.testing import assert_close
from torch_models import Model, Pair, apply, scale, scatter, square, tokens, tuned_shift, with_gradients
from torch_twins import TWINS, leaves, tables

import tilecc as tc
from tilecc import kernels
from tilecc.cli import main


def whole(function, **settings):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager", **settings})


def plain(x):
    scale(z := torch.empty_like(x), x + 1, a=2.5).sync()
    return z + 1


def with_options(x):
    z = tc.zeros_like(x, (2, len(x)))
    scale.options(tile=tc.next_power_of_2(len(x)), warps=1)(z[1], x, -math.inf)
    return z


def tuned(x):
    z = tc.empty_like(x)
    tuned_shift[lambda given: tc.cdiv(len(x), given["STEP"])](z, x, len(x))
    return z


def with_constants(x):
    z, rows = x.new_empty(2, len(x)), x.expand(2, -1)
    apply(tc.partition(z, (1, 16)), rows, None, square, tc.f16)
    apply.options(tile=(2, 8))(rows := torch.empty_like(z), z, x, F=tc.f64, f=square)
    return rows


def with_tuples(x):
    z, places = torch.zeros(2, len(x), device=x.device), torch.arange(len(x), device=x.device).flip(0).int()
    scatter[(tc.cdiv(len(x), 32),)]([Pair(z[0], x), Pair(z[1], -x)], places)
    return z


@pytest.mark.parametrize("function", [plain, with_options, tuned, with_constants, with_tuples])
def test_one_graph_serves_many_sizes(where, function):
    backend = CompileCounterWithBackend("aot_eager")
    compiled = whole(function, backend=backend, dynamic=True)
    for length in (37, 50, 64):
        x = torch.rand(length, device=where) + 1
        assert_close(compiled(x), function(x), rtol=0, atol=0)
    assert backend.frame_count == 1


def test_arguments_may_change_between_calls(where):
    @whole
    def scaled(kernel, x, a):
        kernel(z := torch.empty_like(x), x, a)
        return z

    x = torch.ones(5, device=where)
    for kernel, a in ((scale, 2.0), (scale, 3.0), (scale.options(tile=2), 4.0), (scale, 5)):
        assert scaled(kernel, x, a).tolist() == [a] * 5


def test_a_write_to_an_input_is_kept(where):
    z, x = torch.zeros(2, 4, device=where), torch.ones(4, device=where)
    whole(lambda z, x: scale(z[1], x, 2.0) and None)(z, x)
    assert z.tolist() == [[0] * 4, [2] * 4]


def test_a_kernel_that_is_defined_again_leaves_older_graphs_alone(where):
    def compiled(constant):
        @tc.tile.kernel(tile=4)
        def fill(z: tc.Partition[tc.f32, 4]):
            z.store(constant)

        return whole(lambda z: fill(z) and z)

    first, second = compiled(1.0), compiled(2.0)
    assert [each(torch.zeros(4, device=where))[0] for each in (first, second, first)] == [1, 2, 1]


def test_a_bundled_kernel(where, tmp_path):
    source = f"{scale.definition.function.__code__.co_filename}::scale"
    done = CliRunner().invoke(main, ["build", source, "-D", "T=f32", "-o", str(tmp_path / "scale.tcb")])
    assert done.exit_code == 0, done.output
    bundled, z = tc.load(tmp_path / "scale.tcb").scale, torch.zeros(4, device=where)
    assert whole(lambda z: bundled(z, z + 1, 3.0) and z)(z).tolist() == [3] * 4


def test_another_librarys_array_breaks_the_graph(where):
    z = np.zeros(4, np.float32)
    view = tc.asarray(z)
    torch.compile(lambda x: scale(view, x + 1, 2.0).sync(), backend="aot_eager")(torch.ones(4, device=where))
    assert z.tolist() == [4] * 4


def test_a_launch_is_checked_as_ever(where):
    x = torch.ones(4, device=where)
    with pytest.raises(tc.ContractError, match="N is 4 along axis 0 of `z` but 3"):
        whole(lambda z: scale(z, z[:3] + 1, 2.0) and z)(x)


@pytest.mark.parametrize("name", [name for name in TWINS if "," not in name] + ["matmul, vector first"])
def test_library_gradients(where, name):
    ours, _, shapes = TWINS[name]
    inputs = leaves(shapes, where)
    results = [each(*inputs) for each in (ours, whole(ours, dynamic=True))]
    assert_close(*((each, *torch.autograd.grad(each.square().sum(), inputs)) for each in results))


def serving(x, w, caches, position):
    q, k, v = kernels.matvec(w, x, norm=x, gate=w).view(3, 2, 8)
    attended = kernels.decode_attention(q, k, v, *caches, position, *tables(caches), eps=1e-5).flatten()
    logits = kernels.matmul(w, attended, activation=square, out=x.new_empty(48, dtype=torch.float64))
    kernels.matvec(w[:16], attended, accumulate=True, out=x)
    drawn = kernels.sample(logits, 0.7, seed=3, step=position)
    return drawn, kernels.argmax(logits), logits, kernels.sum(drawn.int()), x, caches


def test_functions_for_serving(where):
    arguments = *(torch.randn(shape) for shape in (16, (48, 16), (2, 2, 5, 8))), torch.tensor([3])
    results = [each(*(x.to(where, copy=True) for x in arguments)) for each in (serving, whole(serving))]
    assert_close(*results)


def paged(w, caches, ids):
    q, k, v = kernels.matmul_4bit(w[:2], *kernels.quantize_4bit(w, 16)).view(3, 2, 1, 8)
    kernels.append_to_cache(*caches, k, v, ids * 4)
    out, lse = kernels.paged_attention(q, *caches, ids[:, None], ids + 1, return_lse=True)
    f8, ones = w.to(torch.float8_e4m3fn), torch.ones(24, 1, device=w.device)
    logits = kernels.scaled_matmul(f8, f8.T, ones, ones[:1])[:2]
    drawn = kernels.sample(logits, top_k=3, top_p=0.9)
    return (
        out,
        lse,
        caches,
        drawn,
        kernels.pack_4bit(ids[None]),
        kernels.matmul_mxfp4(w[:2].repeat(1, 2), *kernels.quantize_mxfp4(w.repeat(1, 2))),
        kernels.cross_entropy_with_gradient(logits, ids),
    )


def test_functions_with_several_results_or_none(where):
    arguments = torch.randn(24, 32).half(), torch.randn(2, 2, 4, 1, 8).half(), torch.tensor([1, 0])
    assert_close(*(each(*(x.to(where, copy=True) for x in arguments)) for each in (paged, whole(paged))))


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_a_model_trains_under_inductor(where):
    model = Model().to(where)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for ids in (tokens(3, 5, where), tokens(4, 9, where)):
        assert_close(with_gradients(model, ids, compiled), with_gradients(model, ids))


def test_a_graph_drops_its_tensors_with_no_collection(where):
    """`reduce-overhead` refuses a graph that leaves one to the collector."""
    compiled = whole(tuned)
    compiled(torch.ones(4, device=where))
    gc.disable()
    try:
        compiled(x := torch.ones(4, device=where))
        reference, x = weakref.ref(x), None
        assert reference() is None
    finally:
        gc.enable()


def test_a_model_compiles_under_autocast(where):
    model, ids = Model().to(where), tokens(2, 5, where)
    with torch.autocast(where, torch.bfloat16):
        assert_close(with_gradients(model, ids, whole(model)), with_gradients(model, ids))


@pytest.mark.gpu
def test_a_model_is_captured_with_no_skip(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    model, skips = Model().cuda(), counters["inductor"]["cudagraph_skips"]
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        ids = tokens(3, 5, "cuda")
        assert_close(with_gradients(model, ids, compiled), with_gradients(model, ids))
    assert counters["inductor"]["cudagraph_skips"] == skips


def test_a_planned_function_does_the_same_inside_a_compiled_one(where):
    @tc.planned
    def doubled(x):
        scale(z := tc.empty_like(x), x, 2.0 if x.dtype is tc.f32 else 3.0)
        return z

    compiled = torch.compile(lambda x: doubled(x + 1) + 1, backend="aot_eager")
    assert [compiled(torch.ones(4, device=where)).tolist() for _ in range(2)] == [[5] * 4] * 2


@tc.autotune([{"STEP": 1}, {"STEP": 2}], scratch={"spare": lambda given: given["z"].new_empty(given["STEP"])})
@tc.simt.kernel(block=32)
def count_threads(z: tc.Atomic[tc.f32, int], STEP: tc.Const[int], spare: tc.Atomic[tc.f32, int]):
    z.add(0, 1 / STEP)


def test_a_grid_may_measure_scratch(where):
    def counted(z):
        count_threads[lambda given: len(given["spare"])](z)
        return z + 1

    assert whole(counted)(torch.zeros(1, device=where)).item() == 33


def test_tracing_leaves_the_table_of_modules_alone():
    """Dynamo would go through all of it, and fail if an import changed it meanwhile."""
    explained = torch._dynamo.explain(lambda x: kernels.softmax(tuned(x)))(torch.ones(4))
    assert explained.out_guards and not [each for each in explained.out_guards if "sys.modules" in each.name]
