"""Each kind of claim is planted false in the prover, or made false by a lowering, and a run must say so."""

import numpy as np
import pytest

import tilecc as tc
from tilecc import DisjointSlice, Partition, Tensor, f32, i32, i64, simt, tile
from tilecc.compiler.analysis.prover import claims
from tilecc.compiler.analysis.prover.logic import axioms, launch, terms
from tilecc.compiler.analysis.prover.model import ballots, values
from tilecc.compiler.analysis.prover.model.loops import closed_forms, headers, invariants, phases, summaries
from tilecc.compiler.analysis.prover.questions import bounds
from tilecc.compiler.analysis.prover.solvers import smt
from tilecc.compiler.dialects import scopes
from tilecc.compiler.passes.lower_tiles import combine
from tilecc.compiler.passes.simt import lower_collectives
from tilecc.compiler.passes.verification import verify_races

N = tc.symbols("N")


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("TILECC_CHECK_CLAIMS", "1")
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.setenv("TILECC_CACHE_MB", "0")


def collectives():
    @simt.kernel(block=(16, 4))
    def kernel(out: DisjointSlice[i64, N], x: Tensor[i32, 64]):
        t = simt.thread_idx.y * 16 + simt.thread_idx.x
        total = simt.warp_sum(x[t] % 4 - 1)
        theirs = simt.shuffle_xor(t, 1)
        if total + theirs != 7:
            out[simt.block_idx.x * 64 + t] = 1
        tc.require(simt.grid_dim.y == 1)

    kernel[2](np.zeros(128, np.int64), np.full(64, 3, np.int32)).sync()


def signed_zeros():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N], x: Tensor[f32, 32]):
        if simt.warp_max(x[simt.thread_idx.x]) < 1.0:
            out[simt.index()] = 1

    kernel[1](np.zeros(32, np.int64), np.float32([0.0, -0.0] * 16)).sync()


def counters():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N], x: Tensor[i32, 64], n: int):
        tc.require(0 <= n <= 20)
        steady, erratic, total = 3, 0, 0
        for _ in range(n):
            steady += 2
            erratic += x[steady] % 3
            total += x[steady] + x[erratic % 64]
        out[simt.index()] = total

    kernel[1](np.zeros(32, np.int64), np.arange(64, dtype=np.int32), 5).sync()


def ranks():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N, 96], x: Tensor[i32, 3, 32]):
        lane, base = simt.lane_idx, 0
        for row in range(min(len(out), 3)):
            votes = simt.ballot(x[row, lane] > 0)
            rank = tc.popcount(votes & tc.u32((1 << lane) - 1))
            if x[row, lane] > 0:
                out[simt.block_idx.x, base + rank] = 1
            base += tc.popcount(votes)

    kernel[1](np.zeros((3, 96), np.int64), np.int32(np.arange(96).reshape(3, 32) % 3)).sync()


def last_found():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N], x: Tensor[i32, N]):
        found = -1
        for k in range(simt.index(), len(x), simt.grid_size()):
            if x[k] > 0:
                found = k
        if found >= 0:
            out[found] = 1

    kernel[1](np.zeros(128, np.int64), np.int32(np.arange(128) % 3)).sync()


def overrun():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N]):
        out[simt.index()] = 1

    kernel[1](np.zeros(31, np.int64)).sync()


def assertion():
    @simt.kernel(block=32)
    def kernel(n: int):
        assert simt.thread_idx.x < n

    kernel[1](31).sync()


def rare_barriers():
    @simt.kernel(block=64)
    def kernel(out: DisjointSlice[i64, N], n: int):
        t, s = simt.thread_idx.x, simt.shared(128, i64)
        if 0 < n < 8:
            for j in range(n + t // 64):
                s[t] = j
                if j < 2 * n - 8:
                    simt.barrier()
        if t == n and t % 2 == 0:
            s[t * t % 64 + 64] = 1

    kernel[1](np.zeros(64, np.int64), 6).sync()


def loop_not_entered():
    @simt.kernel(block=64)
    def kernel(out: DisjointSlice[i64, N], n: int):
        t = simt.thread_idx.x
        if 0 < n < 8:
            for j in range(n + t):
                if j < 2 * n - 8:
                    simt.barrier()
        if t * 1000 <= n < t * 1000 + 1000:
            out[simt.block_idx.x] = t

    kernel[1](np.zeros(1, np.int64), 600).sync()


def unrolled():
    @simt.kernel(block=32)
    def kernel(out: DisjointSlice[i64, N], first: int, pitch: int):
        tc.require(0 <= first <= 64 and 32 <= pitch <= 1000 and simt.grid_dim.x == 1)
        for row in tc.unroll(range(10)):
            out[first + row * pitch + simt.thread_idx.x] = row

    kernel[1](np.zeros(512, np.int64), 3, 40).sync()


def scatter():
    @tile.kernel(tile=(4, 32), warps=4)
    def kernel(out: Partition[i32, N, 32], x: Tensor[i32, N, 32]):
        shift = tile.max(x.load_like(out), axis=1, keepdims=True)
        rows, columns = tile.arange(4)[:, None], tile.arange(32)[None, :]
        out.scatter((rows, (columns + i64(shift)) % 32), 1)

    kernel(np.zeros((8, 32), np.int32), np.arange(256, dtype=np.int32).reshape(8, 32)).sync()


def carried_tile():
    """What is known of `flags` speaks of two axes, and the later accesses have one or none."""

    @tile.kernel(warps=2)
    def kernel(out: DisjointSlice[i64, N], rows: DisjointSlice[i64, int, 64], x: Tensor[i32, N]):
        b, places = tile.block_idx.x, tile.arange(64).reshape((2, 32))
        flags, found = places > 1, -1
        for k in range(b, len(x), tile.grid_dim.x):
            flags ^= places > x[k]
            rows.scatter((b, places), 1, mask=flags)
            if x[k] > 0:
                found = k
        rows.scatter((b, tile.arange(64)), 2)
        if found >= 0:
            out[found] = 1

    kernel[2](np.zeros(6, np.int64), np.zeros((2, 64), np.int64), np.int32(np.arange(6) % 3)).sync()


def tight_range(patch):
    patch.setattr(values, "_sum_limits", lambda value, count, dtype: (value.low, value.high))


def uniform_shuffle(patch):
    patch.setattr(values.Environment, "_shuffle", lambda self, op: self.opaque(op.result, scopes.Scope.WARP))


def lanes_keep_their_own(patch):
    patch.setattr(lower_collectives._Collective, "lower", lambda self: self.op.value)


def copies_keep_their_own(patch):
    reduce = combine.reduce
    patch.setattr(combine, "reduce", lambda *given: reduce(*given[:4], lambda left, right: left, True))


def wrong_closed_form(patch):
    real = closed_forms._affine

    def affine(loop, probe, at):
        form = real(loop, probe, at)
        return form and closed_forms.ClosedForm(form.term - loop.started)

    patch.setattr(closed_forms, "_affine", affine)


def wrong_invariant(patch):
    def guesses(loop, probe, at):
        yield invariants.Invariant(at, True, loop.inits[at], slope=1)

    patch.setattr(invariants, "_guesses", guesses)
    patch.setattr(invariants, "proves", lambda *_: True)


def miscounted_votes(patch):
    def count(self, op):
        found = real(self, op)
        return found and found + next(iter(self.votes.values())).own

    real = ballots.Ballots.count
    patch.setattr(ballots.Ballots, "count", count)
    patch.setattr(verify_races, "find_races", lambda *_: [])


def counts_that_fall(patch):
    def counts(atoms):
        pairs = axioms._ordered_pairs(atoms, axioms.COUNT)
        return (terms.implies(is_before, terms.le(late, early)) for early, late, is_before in pairs)

    real = axioms._counts
    patch.setattr(claims, "axioms_of", lambda atoms: [*real(atoms), *counts(atoms)])


def wrong_history(patch):
    def history(loop, probe, values, unsolved):
        early = probe._replace(following={at: value - 32 for at, value in probe.following.items()})
        return real(loop, early, values, unsolved)

    real = summaries.history
    patch.setattr(summaries, "history", history)
    real_search = verify_races.find_races
    patch.setattr(
        verify_races, "find_races", lambda model, solver, is_plain: real_search(model, solver) * is_plain
    )


def no_iterations(patch):
    patch.setattr(headers.Range, "most_iterations", lambda self, facts: 0)


def too_few_iterations(patch):
    patch.setattr(headers.Range, "most_iterations", lambda self, facts: 3)


def everything_proved(patch):
    patch.setattr(bounds._Prover, "proves", lambda *_: True)


def forgotten_barriers(patch):
    patch.setattr(
        phases.LoopPhases, "_candidates", lambda self, iteration, scope: self.loop.entry.phases[scope]
    )


def unconfined_axiom(patch):
    patch.setattr(axioms, "within", lambda *_: terms.TRUE)
    patch.setattr(smt, "_axioms_contradict", lambda formulas: False)


def wrong_contract(patch):
    patch.setattr(launch.SymbolicLaunch, "facts", property(lambda self: [terms.le(self.grid[0], 1)]))


@pytest.mark.parametrize(
    "run",
    [
        collectives,
        signed_zeros,
        counters,
        rare_barriers,
        loop_not_entered,
        unrolled,
        scatter,
        ranks,
        last_found,
        carried_tile,
    ],
)
def test_true_claims_pass(run):
    run()


@pytest.mark.parametrize(
    ("plant", "run", "claim"),
    [
        (tight_range, collectives, "`total` lies from -1 to 2, but thread 0 of block .* has 64"),
        (uniform_shuffle, collectives, "`theirs` is the same throughout the warp, but thread 1 "),
        (lanes_keep_their_own, signed_zeros, "same throughout the block, but thread 1 .* has 2147483648"),
        (copies_keep_their_own, scatter, "same throughout the block"),
        (wrong_closed_form, counters, r"`steady` has the value of its formula, .* iteration \[1\], has 5"),
        (wrong_invariant, counters, "the invariants on the way here hold"),
        (miscounted_votes, ranks, "`rank` has the value of its formula"),
        (counts_that_fall, ranks, "a lemma holds on every path"),
        (wrong_history, last_found, "the invariants on the way here hold"),
        (no_iterations, counters, "no thread gets here"),
        (too_few_iterations, counters, r"lies from .* iteration \[3\]"),
        (everything_proved, overrun, "in bounds for axis 0 of `out`, but thread 31 "),
        (everything_proved, assertion, "this check cannot fail, but thread 31 "),
        (forgotten_barriers, rare_barriers, r"barrier was the last before this, .* iteration \[1\]"),
        (unconfined_axiom, loop_not_entered, "a lemma holds on every path"),
        (wrong_contract, collectives, "the launch meets its contract"),
    ],
)
def test_a_false_claim_is_caught(plant, run, claim, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(tc.KernelError, match=claim) as caught:
        run()
    assert caught.value.kind == "claim"


def test_claims_are_checked_only_on_request_whatever_is_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("TILECC_CACHE_MB", "16")
    monkeypatch.setenv("TILECC_CACHE_DIR", str(tmp_path))
    uniform_shuffle(monkeypatch)

    def make():
        @simt.kernel(block=32)
        def kernel(out: DisjointSlice[i64, N]):
            if simt.shuffle_xor(simt.thread_idx.x, 1) > 3:
                out[simt.index()] = 1

        return kernel

    kernel, out = make(), np.zeros(32, np.int64)
    for each in (kernel, kernel, make()):
        monkeypatch.setenv("TILECC_CHECK_CLAIMS", "0")
        each[1](out).sync()
        monkeypatch.setenv("TILECC_CHECK_CLAIMS", "1")
        each.options(device="cpu")[1](out).sync()
        with pytest.raises(tc.KernelError, match="the prover claimed"):
            each[1](out).sync()
