"""The prover: runs a kernel on symbols once, then asks questions of what it recorded.

| Layer     | Modules                                                                       |
|-----------|-------------------------------------------------------------------------------|
| terms     | `terms`, `arithmetic`, `evaluation`: unbounded integers, with wrapping explicit |
| solvers   | `linear`, `separation` and `footprints` are cheap; `smt` loads z3; `theory` feeds them |
| the model | `model`, built by `execution`, `values`, `loops`, `induction` and `overflow`  |
| questions | `convergence`, `races`, `bounds`, `requirements`                              |
"""
