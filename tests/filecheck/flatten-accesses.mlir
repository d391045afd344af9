// RUN: tilecc opt %s -p flatten-accesses | filecheck %s

!rows = !tc.array<tensor, f32, [M, N], strides = [aligned, unit]>
!sums = !tc.array<atomic, f32, [M]>
!square = !tc.array<shared, f32, [32, 33]>

// CHECK-NOT:  tc.require
// CHECK:      %[[PITCH:.*]] = simt.stride %x 0
// CHECK-NEXT: %[[ROW:.*]] = tc.apply mul %i, %[[PITCH]]
// CHECK:      %[[AT:.*]] = tc.apply add %[[ROW]], %j
// CHECK-NEXT: %v = simt.read %x[%[[AT]] : si64] width 1 mask %flag
// CHECK:      tc.constant 33
// CHECK:      simt.write %square
// CHECK:      simt.stride %sums 0
// CHECK:      simt.update add relaxed %sums
tc.kernel flattens <simt, parameters = [x, sums, i, j, flag]> {
^bb0(%x: !rows, %sums: !sums, %i: si64, %j: si64, %flag: i1):
  tc.require %flag flag : i1
  %square = simt.alloc square align 16 : !square
  %v = tc.load %x[%i, %j : si64, si64] mask %flag : i1 in !rows -> f32
  tc.store %square[%i, %j : si64, si64] = %v : f32 in !square
  %old = tc.atomic add relaxed %sums[%i : si64] with %v : f32 in !sums -> f32
  tc.return
}
