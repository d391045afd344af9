// The select runs only in turns whose last column may reach the end.
// RUN: tilecc opt %s -p skip-full-masks | filecheck %s

!T = !tile.tile<4096xf32>
!I = !tile.tile<4096xsi64>
!Mask = !tile.tile<4096xi1>

tc.kernel k <tile, parameters = [n]> {
^bb0(%n: si64):
  %zero = tc.constant 0 : si64
  %side = tc.constant 4096 : si64
  %hidden = tc.constant -inf : f32
  %ones = tc.constant 1.0 : !T
  %lanes = tile.arange 0 : !I
  tc.for %zero to %n step %side : si64, si64, si64 {
  ^bb0(%first: si64):
    %at = tc.apply add %first, %lanes : si64, !I -> !I
    %mask = tc.apply lt %at, %n : !I, si64 -> !Mask
    %kept = tc.apply select %mask, %ones, %hidden : !Mask, !T, f32 -> !T
    tc.yield
  }
  tc.return
}

// CHECK: %[[SPREAD:.*]] = tc.constant 4095
// CHECK: %[[LAST:.*]] = tc.apply add %first, %[[SPREAD]]
// CHECK: tc.apply le %first, %[[LAST]]
// CHECK: tc.apply lt %[[LAST]], %n
// CHECK: tc.if
// CHECK-NEXT: tc.yield %ones
// CHECK-NEXT: else
// CHECK-NEXT: tc.apply select %mask
