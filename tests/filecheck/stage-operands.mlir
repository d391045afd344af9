// Each operand's load becomes a fetch into a swizzled ring, or else goes through registers.
// RUN: tilecc opt %S/inputs/matmul.ir -p place-boxes,plan-mma,stage-operands,simplify 2>&1 | filecheck %s
// RUN: sed 's/, aligned = true//' %S/inputs/matmul.ir | tilecc opt - -p place-boxes,plan-mma,stage-operands,simplify 2>&1 | filecheck %s --check-prefix UNALIGNED

// CHECK: tile.allocate_ring tma {{.*}} !tile.ring<64x128xbf16, offsets = [2, 4, 8, 16, 32, 64, 8192, 128, {{.*}}], swizzle = 128>
// CHECK: tc.for
// CHECK-NOT: tile.load
// CHECK: %[[LEFT:.*]] = tile.fetch %{{.*}}, %a[%row, %depth]
// CHECK-NEXT: %[[RIGHT:.*]] = tile.fetch %{{.*}}, %b[%depth, %column]
// CHECK-NEXT: tile.mma %[[LEFT]], %[[RIGHT]], %acc

// UNALIGNED-NOT: tile.allocate_ring
// UNALIGNED: tile.stage %left
// UNALIGNED: tile.stage %right
