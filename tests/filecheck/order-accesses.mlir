// Only an access that another thread may have made before needs a barrier.
// RUN: tilecc opt %s -p place-boxes,infer-layouts,order-accesses | filecheck %s

!Z = !tc.array<partition, f32, [M, N], piece = [64, 64], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!T = !tile.tile<64x64xf32>

tc.kernel k <tile, parameters = [z], grid_rank = 2, warps = 4> {
^bb0(%z: !Z):
  %zero = tc.constant 0 : si64
  %own = tile.load %z[%zero, %zero : si64, si64] in !Z -> !T
  tile.store %z[%zero, %zero : si64, si64] = %own : !T in !Z
  %corner = tc.load %z[%zero, %zero : si64, si64] in !Z -> f32
  tc.return
}

// CHECK: tile.load
// CHECK-NOT: simt.barrier
// CHECK: tile.store
// CHECK: simt.barrier
// CHECK-NEXT: tc.load
