// The producer repeats the loops without their tiles; the consumers no longer touch the operands' arrays.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,size-rings,make-mma-async,schedule-tiles,specialize-warps 2>&1 | filecheck %s

// CHECK: tile.specialize producer
// CHECK-NOT: tile.mma
// CHECK-NOT: carry
// CHECK: tile.fill %{{.*}}, %a
// CHECK-NEXT: tile.fill %{{.*}}, %b
// CHECK-NOT: tile.mma
// CHECK: consumer
// CHECK-NOT: tile.fill
// CHECK-COUNT-2: tile.acquire
// CHECK-NEXT: tile.mma
