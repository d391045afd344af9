// Two operands of 16 KiB fit 6 times beside the stores' buffers.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,store-by-tma,size-rings 2>&1 | filecheck %s
// RUN: sed 's/grid_rank = 2/grid_rank = 2, stages = 3/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,store-by-tma,size-rings 2>&1 | filecheck %s --check-prefix CHOSEN

// CHECK-COUNT-2: tile.allocate_ring tma slots 6

// CHOSEN-COUNT-2: tile.allocate_ring tma slots 3
