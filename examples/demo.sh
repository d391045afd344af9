#!/usr/bin/env bash
# A tour: compile a kernel, look at its stages, run it, and see an unsafe one rejected. Run by `make demo`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

step() { printf '\n== %s\n\n' "$1"; }
show() { printf '$ %s\n' "$*"; "$@"; }
# The first lines that match, without the long types.
excerpt() { grep -E -m "$2" "$1" "$work"/$3 | sed -E 's/^[[:space:]]+/  /' | cut -c 1-110; }

step "A matrix product in the tile track"
sed -n '/^@tile.kernel/,/c.store/p' examples/matmul.py

step "Compile it for an H100; this needs no GPU"
show tilecc compile examples/matmul.py -D T=bf16 --report --dump "$work"

step "Tile IR: whole tiles, with ownership in the types"
excerpt 'tc\.for|tile\.(load|mma|store)' 6 '00-frontend.mlir'
step "SIMT IR: threads, barriers and asynchronous copies"
excerpt 'simt\.(tma_load|wgmma|mbarrier (wait|arrive_expect))' 6 '*-allocate-shared.mlir'
step "LLVM IR"
excerpt '^define|wgmma\.(fence|commit|wait)' 4 '*.ll'
step "PTX"
excerpt '\.target|cp\.async\.bulk\.tensor|setmaxnreg' 5 '*.ptx'

step "Run it, on the GPU if there is one"
show python examples/matmul.py

step "A SIMT reduction is proved free of races"
show tilecc check examples/block_sums.py

step "Without its barrier, it is rejected"
grep -v 'simt.barrier()' examples/block_sums.py > "$work/no_barrier.py"
cd "$work"
status=0
show tilecc check no_barrier.py || status=$?
test "$status" -eq 1
