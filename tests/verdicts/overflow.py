"""Wrap-around, casts and products of run-time values."""

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, i8, i32, simt, u8, u32

M, N, K = tc.symbols("M N K")


@simt.kernel(block=512)
def byte_index(out: DisjointSlice[f32, M, 256]):
    out[simt.block_idx.x, u8(simt.thread_idx.x)] = 1.0  # error: E0301


@simt.kernel(block=256)
def byte_rotation(out: DisjointSlice[f32, N]):
    s = simt.shared(256, f32)
    s[u8(simt.thread_idx.x) + u8(200)] = 1.0


@simt.kernel(block=256)
def byte_doubling(out: DisjointSlice[f32, N]):
    s = simt.shared(512, f32)
    s[u8(simt.thread_idx.x) * u8(2)] = 1.0  # error: E0301


@simt.kernel(block=256)
def signed_byte(out: DisjointSlice[f32, N]):
    s = simt.shared(256, f32)
    s[i8(simt.thread_idx.x)] = 1.0  # error: E0601


@simt.kernel(block=32)
def shifted_out(out: DisjointSlice[f32, N]):
    out[simt.index() * 2**62 * 2] = 1.0  # error: E0301


@simt.kernel(block=32)
def shifted_out_of_32_bits(out: DisjointSlice[f32, N]):
    out[u32(simt.index()) << 28] = 1.0  # error: E0301


@simt.kernel(block=256)
def narrow_index(out: DisjointSlice[f32, N]):
    i = i32(simt.index())
    if i < len(out):
        out[i] = 1.0


@simt.kernel(block=256)
def any_offset(out: DisjointSlice[f32, N], offset: int):
    out[simt.index() + offset] = 1.0  # checked


@simt.kernel(block=256)
def any_stride(out: DisjointSlice[f32, N], stride: int):
    out[simt.index() * stride] = 1.0  # error: E0301


@simt.kernel(block=256)
def positive_stride(out: DisjointSlice[f32, N], stride: int):
    tc.require(stride > 0)
    out[simt.index() * stride] = 1.0  # checked


@simt.kernel(block=(16, 16))
def pitched(out: DisjointSlice[f32, N], rows: int, columns: int, pitch: int):
    tc.require(0 <= columns <= pitch)
    col, row = simt.index()
    if row < rows and col < columns:
        out[row * pitch + col] = 1.0  # checked


@simt.kernel(block=(16, 16))
def pitch_too_small(out: DisjointSlice[f32, N], rows: int, columns: int, pitch: int):
    tc.require(pitch > 0)
    col, row = simt.index()
    if row < rows and col < columns:
        out[row * pitch + col] = 1.0  # error: E0301


@simt.kernel(block=(16, 16))
def column_off_by_one(out: DisjointSlice[f32, N], pitch: int):
    col, row = simt.index()
    if col <= pitch:
        out[row * pitch + col] = 1.0  # error: E0301


@simt.kernel(block=(32, 8))
def flattened(out: DisjointSlice[f32, K], x: Tensor[f32, M, N]):
    rows, columns = x.shape
    tc.require(len(out) == rows * columns)
    col, row = simt.index()
    if row < rows and col < columns:
        out[row * columns + col] = x[row, col]


@simt.kernel(block=(8, 8, 4))
def flattened_volume(out: DisjointSlice[f32, int], x: Tensor[f32, K, M, N]):
    depth, rows, columns = x.shape
    col, row, layer = simt.index()
    if layer < depth and row < rows and col < columns:
        out[(layer * rows + row) * columns + col] = x[layer, row, col]  # checked


@simt.kernel(block=128)
def row_per_thread(out: DisjointSlice[f32, N], width: int):
    for j in range(width):
        out[simt.index() * width + j] = 1.0  # checked


@simt.kernel(block=128)
def row_per_block(out: DisjointSlice[f32, N], width: i32):
    for j in range(simt.thread_idx.x, width, 128):
        out[simt.block_idx.x * width + j] = 1.0  # checked


@simt.kernel(block=128)
def unflattened(out: DisjointSlice[f32, M, N]):
    rows, columns = out.shape
    i = simt.index()
    if i < rows * columns:
        out[i // columns, i % columns] = 1.0


@simt.kernel(block=128)
def unflattened_wrongly(out: DisjointSlice[f32, M, N]):
    rows, columns = out.shape
    i = simt.index()
    if i < rows * columns:
        out[i // columns, i % rows] = 1.0  # error: E0301


@simt.kernel(block=128)
def rotated(out: DisjointSlice[f32, N], shift: int):
    tc.require(0 <= shift < len(out))
    i = simt.index()
    if i < len(out):
        out[(i + shift) % len(out)] = 1.0


@simt.kernel(block=128)
def rotated_unguarded(out: DisjointSlice[f32, N]):
    out[(simt.index() + 1) % len(out)] = 1.0  # error: E0301


@simt.kernel(block=128)
def through_a_float(out: DisjointSlice[f32, N]):
    out[int(simt.index() * 0.5)] = 1.0  # error: E0302


@simt.kernel(block=128)
def impossible(out: DisjointSlice[f32, N], n: int):
    tc.require(n > len(out))
    tc.require(n < 0)  # error: E0702
    out[0] = 1.0


@simt.kernel(block=128)
def impossible_parity(out: DisjointSlice[f32, N]):
    tc.require(len(out) % 4 == 1 and len(out) % 2 == 0)  # error: E0702
    out[0] = 1.0


@simt.kernel(block=256)
def hash_collides(out: DisjointSlice[f32, N]):
    out[u32(simt.index()) * 2654435761 >> 26] = 1.0  # error: E0301


@simt.kernel(block=256)
def hash_too_hard(out: DisjointSlice[f32, N]):
    h = u32(simt.index()) * 0x85EBCA6B
    out[(h ^ h >> 13) * 0xC2B2AE35] = 1.0  # error: E0701


@simt.kernel(block=64)
def wrapped_then_shifted(out: DisjointSlice[f32, N]):
    s = simt.shared(512, f32)
    place = int(u8(simt.thread_idx.x + 200))
    s[place] = 1.0
    s[place + 200] = 2.0  # error: E0301


@simt.kernel(block=64)
def wrapped_then_shifted_clear(out: DisjointSlice[f32, N]):
    s = simt.shared(512, f32)
    place = int(u8(simt.thread_idx.x + 200))
    s[place] = 1.0
    s[place + 256] = 2.0
