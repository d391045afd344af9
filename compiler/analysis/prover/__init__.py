"""The prover: runs a kernel on symbols once, then asks questions of what it recorded.

Terms are unbounded integers, with wrapping explicit: `terms`, `arithmetic`, `evaluation`.

The `model` is built by `execution`, over the ops that `relevance` picks and the symbols of the `launch`.
`values`, `overflow` and `magnitudes` model single ops; `paths`, `loops` and `phases` model control flow.
A loop that is not unrolled goes from `probes`, by way of `closed_forms` and `invariants`, to `summaries`.

The questions are `requirements`, `convergence`, `races` (with `families`, `pitches`, `meetings` and `pairs`),
`bounds` and `overruns`. `reports` and `advice` word the answers, and `assumptions` hands to the launch
what they rest on.

The solvers, cheapest first, are `separation`, `footprints`, `linear`, `guessing` and `smt`, which alone loads
z3. `theory` and `lemmas` tell them what nonlinear terms mean.
"""
