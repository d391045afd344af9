// A transpose is a rename; the one conversion comes where the store needs rows again.
// RUN: tilecc opt %s -p place-boxes,infer-layouts | filecheck %s

!Z = !tc.array<partition, f32, [M, N], piece = [64, 64], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!X = !tc.array<tensor, f32, [N, M], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!T = !tile.tile<64x64xf32>

tc.kernel k <tile, parameters = [z, x], grid_rank = 2, warps = 4> {
^bb0(%z: !Z, %x: !X):
  %zero = tc.constant 0 : si64
  %loaded = tile.load %x[%zero, %zero : si64, si64] in !X -> !T
  %turned = tile.permute %loaded [1, 0] : (!T) -> !T
  %ones = tc.constant 1.0 : !T
  %sum = tc.apply add %turned, %ones : !T, !T -> !T
  tile.store %z[%zero, %zero : si64, si64] = %sum : !T in !Z
  tc.return
}

// CHECK: tile.load {{.*}} -> !tile.tile<64x64xf32, registers = {{..}}0, 1], [0, 2],
// CHECK-NEXT: tile.permute {{.*}} -> !tile.tile<64x64xf32, registers = {{..}}1, 0], [2, 0],
// CHECK-NEXT: tc.constant 1.0 : !tile.tile<64x64xf32, registers = {{..}}1, 0], [2, 0],
// CHECK-NEXT: tc.apply add
// CHECK-NEXT: tile.convert {{.*}} -> !tile.tile<64x64xf32, registers = {{..}}0, 1], [0, 2],
// CHECK-NOT: tile.convert
