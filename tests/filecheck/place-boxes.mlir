// Offsets on a partition gain the piece's origin, and an odd offset forbids vectors.
// RUN: tilecc opt %s -p place-boxes | filecheck %s

!Z = !tc.array<partition, f32, [M, N], piece = [64, 64], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!X = !tc.array<tensor, f32, [N, M], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!T = !tile.tile<64x64xf32>

tc.kernel k <tile, parameters = [z, x], grid_rank = 2> {
^bb0(%z: !Z, %x: !X):
  %zero = tc.constant 0 : si64
  %one = tc.constant 1 : si64
  %odd = tile.load %x[%zero, %one : si64, si64] in !X -> !T
  tile.store %z[%zero, %zero : si64, si64] = %odd : !T in !Z
  tc.return
}

// CHECK: tile.load %x[%zero, %one {{.*}}width = #tc<int 1>
// CHECK: %[[I:.*]] = tc.position block 0
// CHECK: %[[ROW:.*]] = tc.apply mul %[[I]]
// CHECK: tile.store %z[%[[ROW]], {{.*}}width = #tc<int 4>
