// Each thread holds 64 accumulators as one value, and B, stored by rows, is read transposed.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async,schedule-tiles,specialize-warps,lower-tiles 2>&1 | filecheck %s

// CHECK: block = [384, 1, 1]
// CHECK-NOT: tile.
// CHECK: simt.mbarrier init
// CHECK: shrink_registers [40]
// CHECK: simt.mbarrier arrive_expect
// CHECK: simt.tma_load
// CHECK: grow_registers [232]
// CHECK: simt.wgmma bf16 {{.*}} columns 128 repeats [1, 1, 4] transposed [0, 1] {{.*}} -> !simt.pending<64xf32>
// CHECK: simt.write %c{{.*}} width 4
// CHECK-NOT: tile.
