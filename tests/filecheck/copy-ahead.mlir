// With three slots, copies run two turns ahead.
// RUN: sed 's/grid_rank = 2/grid_rank = 2, arch = sm_80/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,copy-ahead 2>&1 | filecheck %s

// CHECK: tile.allocate_ring cp_async slots 3
// CHECK: tc.for
// CHECK-COUNT-2: tile.fill
// CHECK: copy_commit
// CHECK: tc.for
// CHECK: copy_wait [1]
// CHECK-NEXT: simt.barrier
// CHECK-COUNT-2: tile.fill
// CHECK: copy_commit
// CHECK-COUNT-2: tile.acquire
// CHECK-NEXT: tile.mma
