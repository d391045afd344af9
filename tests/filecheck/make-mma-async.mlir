// A turn's product stays in flight, so slots are released one turn late. With one slot it cannot.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async 2>&1 | filecheck %s
// RUN: sed 's/grid_rank = 2/grid_rank = 2, stages = 1/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async 2>&1 | filecheck %s --check-prefix ONE

// CHECK: simt.pend
// CHECK-NEXT: tc.for {{.*}} -> !simt.pending<128x128xf32
// CHECK: tile.mma
// CHECK-NEXT: simt.wgmma_wait 1
// CHECK-NEXT: tile.release %{{.*}} keep 1
// CHECK-NEXT: tile.release %{{.*}} keep 1
// CHECK: simt.wgmma_wait 0 for
// CHECK-COUNT-2: tile.release %{{.*}} keep 0

// ONE: tile.mma
// ONE-NEXT: simt.wgmma_wait 0 for
// ONE-COUNT-2: tile.release %{{.*}} keep 0
// ONE-NEXT: tc.yield
