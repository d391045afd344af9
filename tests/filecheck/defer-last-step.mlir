// Of a turn's four steps, the last runs after the next turn's barrier, and once more after the loop.
// RUN: sed 's/grid_rank = 2/grid_rank = 2, arch = sm_80/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,copy-ahead,schedule-tiles,lower-tiles,defer-last-step | filecheck %s

// CHECK: ^bb0(%{{.*}}: si64, %[[SUM:[0-9]+]]: !simt.fragment<64xf32>, %[[A:[0-9]+]]: {{.*}}, %[[B:[0-9]+]]: !simt.fragment
// CHECK: simt.barrier
// CHECK: simt.load_matrix
// CHECK: simt.mma_sync %[[A]], %[[B]], %[[SUM]]
// CHECK-COUNT-3: simt.mma_sync
// CHECK-NOT: simt.mma_sync
// CHECK: tc.yield
// CHECK-NEXT: }
// CHECK-NEXT: simt.mma_sync
