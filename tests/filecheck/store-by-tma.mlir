// The store takes the accumulator as it lies, in place of a conversion.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify,infer-layouts,store-by-tma 2>&1 | filecheck %s

// CHECK: %[[SUM:.*]] = tc.for
// CHECK-NOT: tile.convert
// CHECK: tile.bulk_store %c[{{.*}}] = %[[SUM]]
