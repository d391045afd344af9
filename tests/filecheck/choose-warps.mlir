// RUN: tilecc opt %s -p choose-warps | filecheck %s

!x = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], aligned = true>
!T = !tile.tile<64x64xf16>
!Acc = !tile.tile<64x64xf32>

// RULE 1: warps not in WARP_COUNTS => False
// RUN: sed 's/warps = 32/warps = 12/' %s | not tilecc opt - -p choose-warps 2>&1 | filecheck %s --check-prefix ODD
// ODD: error[E0801]: `warps` must be one of (1, 2, 4, 8, 16, 32), not 12
// CHECK-LABEL: kernel warp_count
// CHECK-SAME:  warps = 32
tc.kernel warp_count <tile, warps = 32> {
  tc.return
}

// RULE 2: > THREAD_ELEMENT_LIMIT: => < 0:
// RUN: sed 's/32768x/65536x/' %s | not tilecc opt - -p choose-warps 2>&1 | filecheck %s --check-prefix LARGE
// LARGE: error[E0801]: each thread would hold 2048 elements
// CHECK-LABEL: kernel share
tc.kernel share <tile, warps = 1> {
  %t = tc.constant 0.0 : !tile.tile<32768xf32>
  tc.return
}

// CHECK-LABEL: kernel no_products
// CHECK-SAME:  warps = 4
tc.kernel no_products <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %a = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<32x64xf16>
  tc.return
}

// CHECK-LABEL: kernel one_group
// CHECK-SAME:  warps = 4
tc.kernel one_group <tile, parameters = [x, n, a, c]> {
^bb0(%x: !x, %n: si64, %a: !T, %c: !Acc):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// Each tile alone would get one warp.
// CHECK-LABEL: kernel many_live_tiles
// CHECK-SAME:  warps = 2
tc.kernel many_live_tiles <tile, parameters = [a]> {
^bb0(%a: !tile.tile<2048xf32>):
  %b = tc.apply exp2 %a : !tile.tile<2048xf32> -> !tile.tile<2048xf32>
  %c = tc.apply exp2 %b : !tile.tile<2048xf32> -> !tile.tile<2048xf32>
  tc.print [#tc.word a, #tc.word b] %c : !tile.tile<2048xf32>
  tc.print [#tc.word a, #tc.word b] %b : !tile.tile<2048xf32>
  tc.return
}

// RULE 1: span not in SPANS => False
// RUN: sed 's/span = 4/span = 3/' %s | not tilecc opt - -p choose-warps 2>&1 | filecheck %s --check-prefix SPAN
// SPAN: error[E0801]: `cluster` must be one of (1, 2, 4, 8), not 3
// CHECK-LABEL: kernel block_count
// CHECK-SAME:  span = 4
tc.kernel block_count <tile, span = 4> {
  tc.return
}

// CHECK-LABEL: kernel spans_by_default
// CHECK-SAME:  span = 8
tc.kernel spans_by_default <tile> {
  %t = tc.constant 0.0 : !tile.tile<131072xf32>
  tc.return
}

// RULE 3: (not kernel.target.has_clusters or => (
// CHECK-LABEL: kernel no_clusters
// CHECK-SAME:  span = 1
tc.kernel no_clusters <tile, arch = sm_80, span = 2> {
  tc.return
}

// RULE 3: or holds(kernel, tile.MmaOp)) => )
// CHECK-LABEL: kernel product_stays
// CHECK-SAME:  span = 1
tc.kernel product_stays <tile, parameters = [a, c], span = 2> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}
