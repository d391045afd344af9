// The copies for a later turn go between the first two steps of this turn's product.
// RUN: sed 's/grid_rank = 2/grid_rank = 2, arch = sm_80/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,copy-ahead,schedule-tiles,lower-tiles,sink-copies | filecheck %s

// CHECK: copy_wait [1]
// CHECK-NOT: simt.copy_async
// CHECK: simt.mma_sync
// CHECK-COUNT-2: simt.load_matrix
// CHECK-NOT: simt.mma_sync
// CHECK: simt.copy_async
// CHECK: copy_commit
// CHECK-NEXT: simt.mma_sync
