"""Each `help` line, followed to the letter, makes its example compile. Notes claim no more than is known."""

import re
import runpy
from textwrap import dedent, indent

import pytest

import tilecc as tc

HEADER = """\
import tilecc as tc
from tilecc import Atomic, DisjointSlice, Tensor, f32, i32, simt
@simt.kernel(block={block}, grid_rank=1)
def kernel(out: DisjointSlice[f32, int], x: Tensor[i32, int], w: Tensor[f32, int], n: int):
    s, t, i = simt.shared(128, f32), simt.thread_idx.x, simt.index()
"""
FIRST_LINE = 6


@pytest.fixture
def verdict(tmp_path):
    """The first error in a source, or None."""

    def check(source):
        path = tmp_path / f"kernel_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(source)
        try:
            runpy.run_path(str(path))["kernel"].compile()
        except tc.SafetyError as error:
            return error.diagnostics[0]
        return None

    return check


def source_of(body, block=64):
    return HEADER.format(block=block) + indent(dedent(body).strip("\n"), "    ") + "\n"


def with_barriers(source, advice):
    """Does what the advice says, and reads nothing else."""
    lines, barrier = source.splitlines(), re.search(r"`(simt\.\w+\(.*?\))`", advice)[1]
    places = re.findall(r"(before|after|on) line (\d+)", advice)
    for side, number in sorted(places, key=lambda place: (-int(place[1]), place[0] == "before")):
        at = int(number) - 1
        margin = re.match(" *", lines[at])[0]
        if side == "on":
            target, value = lines[at].split(" = ")
            lines[at : at + 1] = [f"{margin}value = {value}", margin + barrier, f"{target} = value"]
        else:
            lines.insert(at + (side == "after"), margin + barrier)
    return "\n".join(lines)


BLOCK, WARP = "`simt.barrier()`", "`simt.warp_barrier()`"
MISSING_BARRIERS = {
    "across warps": (64, BLOCK, "s[t] = 1.0\nout[i] = s[63 - t]"),
    "inside a warp": (64, WARP, "s[t] = 1.0\nout[i] = s[t ^ 1]"),
    "some pairs inside a warp": (64, BLOCK, "s[t] = 1.0\nout[i] = s[t ^ 1] + s[t + 1]"),
    "no whole warps": (8, BLOCK, "s[t] = 1.0\nout[i] = s[t ^ 1]"),
    "a warp barrier is too weak": (64, BLOCK, "s[t] = 1.0\nsimt.warp_barrier()\nout[i] = s[63 - t]"),
    "one warp's branch": (64, WARP, "if t < 32:\n    s[t] = 1.0\n    out[i] = s[31 - t]"),
    "one statement": (64, BLOCK, "s[t] = s[t + 1] + s[t + 2]"),
    "a return between": (64, BLOCK, "s[t] = 1.0\nif i >= n:\n    return\nout[i] = s[63 - t]"),
    "two branches": (64, BLOCK, "if t == 0:\n    s[0] = 1.0\nif t < n:\n    out[i] = s[0]"),
    "next iteration": (64, BLOCK, "for k in range(n):\n    s[t] = 1.0\n    simt.barrier()\n    print(s[0])"),
    "both ways round": (64, BLOCK, "for k in range(n):\n    s[t] = 1.0\n    print(s[63 - t])"),
    "tree": (128, BLOCK, "for k in (64, 32, 16, 8):\n    if t < k:\n        s[t] += s[t + k]"),
    "last warp of a tree": (64, WARP, "for k in (16, 8, 4):\n    if t < k:\n        s[t] += s[t + k]"),
    "scan": (64, BLOCK, "k = 1\nwhile k < 64:\n    s[t] = s[t] + s[max(t - k, 0)]\n    k *= 2"),
    "one group's branch": (
        64, "`simt.warp_barrier(width=8)`",
        "if t < 8:\n    s[t] = simt.warp_sum(1.0, width=8)\n    out[i] = s[7 - t]"
    ),
    "a peer's array": (
        "64, cluster=2", "`simt.cluster_barrier()`",
        "s[t] = 1.0\nout[i] = s.of_block(1 - simt.cluster_rank)[t]"
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", MISSING_BARRIERS)
def test_the_advised_barrier_mends_the_race(case, verdict):
    block, barrier, body = MISSING_BARRIERS[case]
    source = source_of(body, block)
    advice = verdict(source).help
    assert barrier in advice and re.search("add|start each", advice), advice
    assert verdict(with_barriers(source, advice)) is None, advice


REWRITES = {
    "barrier under a branch": (
        "if t < n:\n    s[t] = 1.0\n    out[i] = s[63 - t]",
        f"at line 6; split that `if` in two, so that all reach {BLOCK} before line 8",
        "if t < n:\n    s[t] = 1.0\nsimt.barrier()\nif t < n:\n    out[i] = s[63 - t]",
    ),
    "warp barrier under a branch": (
        "if t < 8:\n    s[t] = s[t + 1]",
        f"split that `if` in two, so that all reach {WARP} between the read and the write on line 7",
        "v = 0.0\nif t < 8:\n    v = s[t + 1]\nsimt.warp_barrier()\nif t < 8:\n    s[t] = v",
    ),
    "two arms": (
        "if t == 0:\n    s[0] = 1.0\nelse:\n    out[i] = s[0]",
        f"split that `if` in two, so that all reach {BLOCK} before line 9",
        "if t == 0:\n    s[0] = 1.0\nsimt.barrier()\nif t != 0:\n    out[i] = s[0]",
    ),
    "barrier after a return": (
        "if i >= n:\n    return\ns[t] = 1.0\nout[i] = s[63 - t]",
        f"guard their work with an `if` instead, so that all reach {BLOCK} before line 9",
        "if i < n:\n    s[t] = 1.0\nsimt.barrier()\nif i < n:\n    out[i] = s[63 - t]",
    ),
    "barrier in a ragged loop": (
        "for k in range(t):\n    s[(t + k) % 64] += 1.0",
        f"the same bounds and guard the work with an `if`, so that all reach {BLOCK} before line 7",
        "for k in range(63):\n    simt.barrier()\n    if k < t:\n        s[(t + k) % 64] += 1.0",
    ),
    "one writer": ("s[0] = 1.0", "(`if t == 0:`)", "if t == 0:\n    s[0] = 1.0"),
    "shared atomics": ("s[0] += 1.0", "`simt.atomic(s)`", "simt.atomic(s).add(0, 1.0)"),
    "wrapping": ("out[tc.u16(i)] = 1.0", "compute it as an `int`", "out[i] = 1.0"),
    "ignored axis": (
        "out[t] = 1.0",
        "`tc.require(simt.grid_dim.x == 1)`",
        "tc.require(simt.grid_dim.x == 1)\nout[t] = 1.0",
    ),
    "rank": (
        "s[simt.block_scan(i32(x[t] > 0))] = 1.0",
        "test that flag before the access",
        "rank = simt.block_scan(i32(x[t] > 0))\nif x[t] > 0:\n    s[rank] = 1.0",
    ),
    "own block": ("out[i // 128 * 64 + t] = 1.0", "its own elements by its block index", "out[i] = 1.0"),
    "in place, in two steps": (
        "out[i] = out[i + 64]",
        "`simt.grid_barrier()`",
        "v = out[i + 64]\nsimt.grid_barrier()\nout[i] = v",
    ),
    "in place": ("out[i] = out[i + 64]", "read from one array and write to another", "out[i] = w[i + 64]"),
    "divergent branch": (
        "if t < n:\n    s[t] = 1.0\n    simt.barrier()",
        "move the barrier out of the condition",
        "if t < n:\n    s[t] = 1.0\nsimt.barrier()",
    ),
    "divergent loop": (
        "for k in range(t, n, 64):\n    simt.barrier()\n    print(k)",
        "give all threads the same loop bounds",
        "for k in range(0, n, 64):\n    simt.barrier()\n    if k + t < n:\n        print(k + t)",
    ),
    "early return": (
        "if i >= n:\n    return\nout[i] = simt.warp_sum(w[i])",
        "let every thread go on to the warp reduction",
        "v = simt.warp_sum(w[i] if i < n else 0.0)\nif i < n:\n    out[i] = v",
    ),
    "unsafe": (
        "with tc.unsafe('a flag'):\n    out[1] = v = out[0]\nif v > 0:\n    simt.barrier()",
        "`simt.block_max(out[i])`",
        "with tc.unsafe('a flag'):\n    out[1] = v = simt.block_max(out[0])\nif v > 0:\n    simt.barrier()",
    ),
    "overrun": ("s[t + 65] = 1.0", "guard the access with an `if`", "if t + 65 < 128:\n    s[t + 65] = 1.0"),
    "negative": ("s[t - 1] = 1.0", "guard the access with an `if`", "if t > 0:\n    s[t - 1] = 1.0"),
}  # fmt: skip


@pytest.mark.parametrize("case", REWRITES)
def test_the_advised_rewrite_compiles(case, verdict):
    wrong, phrase, right = REWRITES[case]
    assert phrase in verdict(source_of(wrong)).help
    assert verdict(source_of(right)) is None


@pytest.mark.parametrize(
    ("start", "owner", "place", "code", "culprit"),
    [
        ("tc.require(n > 0)\nj = i % n", "i * n", "j * j * j // (n * n)", "E0701", "`j * j * j // (n * n)`"),
        ("j = simt.local(1, i32)\nj[0] = 3", "i * 8", "j[0]", "E0302", "`j[0]` (line 8)"),
    ],
)
def test_a_defeat_names_its_term_and_several_axes_mend_it(start, owner, place, code, culprit, verdict):
    source = source_of(f"{start}\nout[{owner} + {place}] = 1.0")
    error = verdict(source)
    assert error.code == code and culprit in error.notes[0] and "several axes" in error.help
    assert verdict(source.replace("[f32, int], x", "[f32, int, int], x").replace(f"{owner} +", "i,")) is None


def test_a_flag_that_ends_a_grids_loop_is_read_plainly(verdict):
    loop = """
        for k in range(n):
            if w[i] > k:
                {}.add(k, 1.0)
            simt.grid_barrier()
            if {} == 0:
                break
    """
    wrong = source_of(loop.format("out", "out.load(k)")).replace("out: DisjointSlice", "out: Atomic")
    assert "through `simt.atomic(out)`, and read it plainly" in verdict(wrong).help
    assert verdict(source_of(loop.format("simt.atomic(out)", "out[k]"))) is None


def test_global_atomics_mend_a_race_between_blocks(verdict):
    source = source_of("out[i // 128] += 1.0")
    assert "declare `out` an `Atomic` and use its methods" in verdict(source).help
    assert (
        verdict(
            source.replace("out: DisjointSlice", "out: Atomic").replace(
                "[i // 128] += 1.0", ".add(i // 128, 1.0)"
            )
        )
        is None
    )


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("j = t\nfor k in range(n):\n    j = 63 - j\ns[j] = 1.0", "`j` from one iteration to the next"),
        ("s[simt.shuffle_xor(t, 1)] = 1.0", "`simt.shuffle_xor(t, 1)`"),
        ("p = simt.shared(64, i32)\np[t] = t\nsimt.barrier()\ns[p[t]] = 1.0", "`p[t]`"),
        ("if t == 0 and w[0] > 1:\n    s[0] = 1.0\nif t == 1 and w[0] < 0:\n    s[0] = 2.0", "w[0]"),
        ("tc.require(len(x) < 2)\nif x[t] > 0:\n    s[0] = 1.0", "`x[t]`"),
        ("if simt.shuffle_xor(t, 1) != t:\n    simt.barrier()", "`simt.shuffle_xor(t, 1)`"),
    ],
)
def test_an_example_that_cannot_happen_is_not_shown(body, culprit, verdict):
    error = verdict(source_of(body))
    words = " ".join([error.message, error.label, *(label.text for label in error.related)])
    assert not re.search(r"\d", words) and len(error.notes) == 1, error
    assert "may never happen" in error.notes[0] and culprit in error.notes[0]


def test_an_example_gives_the_data_that_it_needs(verdict):
    error = verdict(source_of("if w[t] > 0:\n    s[x[t]] = 1.0"))
    threads = re.findall(r"thread (\d+)", error.label + error.related[0].text)
    element = re.search(r"s\[(\d+)\]", error.message)[1]
    assert len(threads) == 2 and all(f"x[{t}] = {element}" in error.notes[0] for t in threads)


@pytest.mark.parametrize(("index", "is_blamed"), [("0", True), ("t", False)])
def test_unsafe_is_blamed_only_if_it_alone_parts_the_threads(index, is_blamed, verdict):
    error = verdict(
        source_of(f"with tc.unsafe('once'):\n    s[0] = 1.0\nif s[{index}] > 0:\n    simt.barrier()")
    )
    assert error.code == "E0501" and ("`tc.unsafe` alone causes this" in error.notes[0]) == is_blamed
    assert any(label.span.line == FIRST_LINE + 1 for label in error.related) == is_blamed
