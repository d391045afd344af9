"""Bounds on the frontend's work. They count steps and not seconds, so every machine agrees."""

MAX_UNROLL = 4096
"""Turns of one unrolled loop, and items of one constant sequence."""
MAX_INLINE_DEPTH = 32
MAX_OPS = 20_000
"""Operations built for one kernel, after unrolling and inlining."""
MAX_STEPS = 250_000
"""Statements and expressions visited, and functions folded, for one kernel."""
MAX_DATA = 20_000_000
"""Items and characters in the values of all the expressions visited, for one kernel."""
MAX_LITERAL_BITS = 4096
"""Of a product, a power or a shift of constants."""
MAX_MATH_BITS = 1 << 16
"""Of the integer that a function of `math` gives."""
MAX_TILE_PARTS = 256
"""Boxes, with powers of two for sizes, that make up a tile."""
MAX_REQUIREMENT_TERMS = 100_000
MAX_LOCAL_BYTES = 64 * 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_CLUSTER = 8
"""The most blocks in a cluster that every GPU with clusters can hold."""
