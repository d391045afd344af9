// The next turn's first product is issued before this turn's second, and its arithmetic after both.
// RUN: tilecc opt %s -p place-boxes,plan-mma,stage-operands,simplify,overlap-mma | filecheck %s

!X = !tc.array<tensor, bf16, [M, N], strides = [aligned, unit], multiples = [1, 8], aligned = true>
!T = !tile.tile<128x128xbf16>
!Acc = !tile.tile<128x128xf32>

tc.kernel k <tile, parameters = [x, n]> {
^bb0(%x: !X, %n: si64):
  %zero = tc.constant 0 : si64
  %side = tc.constant 128 : si64
  %zeros = tc.constant 0.0 : !Acc
  %q = tile.load %x[%zero, %zero : si64, si64] in !X -> !T
  %sum = tc.for %zero to %n step %side : si64, si64, si64 carry %zeros : !Acc -> !Acc {
  ^bb0(%j: si64, %acc: !Acc):
    %k = tile.load %x[%j, %zero : si64, si64] in !X -> !T
    %scores = tile.mma %q, %k, %zeros : (!T, !T, !Acc) -> !Acc
    %weights = tc.apply exp2 %scores : !Acc -> !Acc
    %narrow = tc.cast %weights : !Acc -> !T
    %v = tile.load %x[%j, %side : si64, si64] in !X -> !T
    %next = tile.mma %narrow, %v, %acc : (!T, !T, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.print [#tc<word "">, #tc<word "">] %sum : !Acc
  tc.return
}

// CHECK: tc.if
// CHECK: %scores{{.*}} = tile.mma
// CHECK: tc.for
// CHECK: tile.turn take
// CHECK-NEXT: %scores{{.*}} = tile.mma
// CHECK-NEXT: tile.fetch
// CHECK-NEXT: %next{{.*}} = tile.mma
// CHECK-NEXT: tile.turn pass
// CHECK-NEXT: tc.apply exp2
// CHECK-NEXT: tc.cast
// CHECK-NEXT: tc.yield
// CHECK: %next{{.*}} = tile.mma
// CHECK: else
