// Aligned operands take wgmma; others fall back, and say why.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma 2>&1 | filecheck %s
// RUN: sed 's/, aligned = true//' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma 2>&1 | filecheck %s --check-prefix UNALIGNED

// CHECK: warps = 8
// CHECK: tile.mma {{.*}} on wgmma

// UNALIGNED-DAG: runs on `mma.sync`, not `wgmma`: {{.*}}16-byte aligned
// UNALIGNED-DAG: tile.mma {{.*}} on mma_sync
