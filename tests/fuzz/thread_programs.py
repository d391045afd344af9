"""Has devices run a tile program as a SIMT kernel, with steps by each thread that change no result."""

import re
from dataclasses import replace
from math import prod

from fuzz.loop_programs import loop_programs
from fuzz.programs import Writer
from fuzz.shape_programs import shape_programs

BLOCKS = [(128,), (256,), (128,), (32, 4), (64,), (96,), (32,), (8, 8, 4), (192,)]
_LINE = re.compile(r"^( +)(acc|other|x\d+\.store|v\d+ =)", re.MULTILINE)


def _own_steps(writer, threads, shape):
    """`tally` counts what each thread has done, and `wanted` what it should have."""
    rows, columns = shape
    steps = [
        ["simt.barrier()"],
        ["tally += 1", "wanted += simt.block_sum(1) // " + str(threads)],
        [
            "left = t % 5",
            "while True:",
            "    if left == 0:",
            "        break",
            "    left, tally = left - 1, tally + 1",
            "wanted += t % 5",
        ],
        [
            "mail[t] = tally",
            "simt.barrier()",
            "tally += mail[(t + 1) % len(mail)] >= 0",
            "wanted += 1",
            "simt.barrier()",
        ],
        ["if t % 2:", "    tally += 2", "wanted += t % 2 * 2"],
    ]
    negation = [
        "mirror.store_tile((0, 0), acc)",
        "simt.barrier()",
        f"for e in range(t, {rows * columns}, {threads}):",
        f"    mirror[e // {columns}, e % {columns}] *= -1",
        "simt.barrier()",
        f"acc = -mirror.load_tile((0, 0), {shape})",
    ]
    return writer.choose([*steps, *[negation] * 2 * (rows > 0)])


def thread_programs(draw):
    writer = Writer(draw)
    has_sums = not writer.chance(3)
    program = (loop_programs if has_sums else shape_programs)(draw)
    out, block, piece = program.arrays[0].name, writer.choose(BLOCKS), program.piece
    body = program.body.replace(f"{out}.index", "(simt.block_idx.x, simt.block_idx.y)")
    body = body.replace(f"{out}.store(", f"{out}.store_tile((simt.block_idx.x, simt.block_idx.y), ")
    body = re.sub(rf"\.load_like\({out}\b", f".load_tile((simt.block_idx.x, simt.block_idx.y), {piece}", body)
    origin = f"(i * {piece[0]} + \\1, j * {piece[1]} + \\2)"
    body = re.sub(rf"(?<={out}\.scatter\()\((.*?\[:, None\]), (.*?\[None, [^]]*\])\)", origin, body)
    first_use = body.index("q = ") if has_sums else 0

    def with_steps(line):
        is_due = line.start() > first_use and writer.chance(3)
        steps = _own_steps(writer, prod(block), piece if has_sums else (0, 0)) if is_due else []
        return "".join(f"{line[1]}{step}\n" for step in steps) + line[0]

    number = " + ".join(f"simt.thread_idx.{'xyz'[a]} * {prod(block[:a])}" for a in range(len(block)))
    padded = piece[0], piece[1] + writer.choose([0, 8, 1])
    head = [
        f"t, tally, wanted = {number}, 0, 0",
        f"mail, mirror = simt.shared({prod(block)}, i64), simt.shared({padded}, f32)",
    ]
    tail = ["if t > 70:", "    return", "assert tally == wanted"]
    body = "".join(f"    {line}\n" for line in head) + _LINE.sub(with_steps, body)
    arrays = replace(program.arrays[0], ownership="DisjointSlice"), *program.arrays[1:]
    options = {"block": block, "grid_rank": 2, "stages": program.options.get("stages")}
    body += "".join(f"    {line}\n" for line in tail)
    return replace(program, track="simt", options=options, arrays=arrays, body=body, as_tiles=program)
