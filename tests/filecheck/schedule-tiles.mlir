// A kernel with TMA rings loops over tiles in bands; any other takes one tile a block.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async,schedule-tiles 2>&1 | filecheck %s
// RUN: sed 's/grid_rank = 2/grid_rank = 2, arch = sm_80/' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async,schedule-tiles 2>&1 | filecheck %s --check-prefix SM80

// CHECK: schedule = persistent
// CHECK: %[[BLOCKS:.*]] = tc.position blocks 0
// CHECK-NEXT: tc.for %{{.*}} step %[[BLOCKS]]
// CHECK: tc.constant 16 : ui32
// CHECK: tc.scope label next_tile

// SM80: schedule = linear
// SM80-NOT: next_tile
