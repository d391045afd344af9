// RUN: tilecc opt %s -p split-strips | filecheck %s

!x = !tc.array<tensor, f16, [M, N]>
!out = !tc.array<disjoint, f32, [M, N]>
!sums = !tc.array<atomic, f32, [M, N]>
!A = !tile.tile<192x16xf16>
!B = !tile.tile<16x8xf16>
!C = !tile.tile<192x8xf32>
!Index = !tile.tile<192x8xsi64>
!Square = !tile.tile<192x192xf16>

// RULE 2: op.operands[at] = Builder.before(op).apply("add", op.operands[at], first_row) => pass
// RULE 2: if op.axis.data in rows.axes.get(op.result, ()) => if False
// RULE 2: if op.axis.data in rows.axes.get(op.result, ()) =>
// RULE 2 in strips: for at, target in flows(op): => for at, target in ():
// CHECK-LABEL: kernel shared
// CHECK-SAME:  warps = 4, strips = 3>
// CHECK:       %[[STRIP:.*]] = tc.position strip 0
// CHECK:       %[[FIRST:.*]] = tc.apply mul %[[STRIP]],
// CHECK:       %[[AT:.*]] = tc.apply add %n, %[[FIRST]]
// CHECK-NEXT:  tile.load %x[%[[AT]], %n {{.*}} -> !tile.tile<64x16xf16>
// CHECK:       tile.load %x[%k, %n {{.*}} -> !tile.tile<16x8xf16>
// CHECK:       %[[OWN:.*]] = tile.arange 0 : !tile.tile<64x8xsi64>
// CHECK-NEXT:  tc.apply add %[[OWN]], %[[FIRST]]
// CHECK-NEXT:  %columns = tile.arange 1
// CHECK-NEXT:  tc.store
tc.kernel shared <tile, parameters = [x, out, n]> {
^bb0(%x: !x, %out: !out, %n: si64):
  %a = tile.load %x[%n, %n : si64, si64] in !x -> !A
  %zeros = tc.constant 0.0 : !C
  %sums = tc.for %n to %n step %n : si64, si64, si64 carry %zeros : !C -> !C {
  ^bb1(%k: si64, %c: !C):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !B
    %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
    tc.yield %d : !C
  }
  %rows = tile.arange 0 : !Index
  %columns = tile.arange 1 : !Index
  tc.store %out[%rows, %columns : !Index, !Index] = %sums : !C in !out
  tc.return
}

// RULE 1 in strips: isinstance(op, _AlongAnAxis) and axis == op.axis.data => False
// RULE 1: if rows.meet_in(op): => if False:
// CHECK-LABEL: kernel flipped
// CHECK-NOT:   strip
tc.kernel flipped <tile, parameters = [x, h, v, n], strips = 3> {
^bb0(%x: !x, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  %other = tile.flip %d axis 0 : (!C) -> !C
  tc.return
}

// RULE 1 in strips: prod(shape[:axis]), size => 1, size
// CHECK-LABEL: kernel reshaped
// CHECK-NOT:   strip
tc.kernel reshaped <tile, parameters = [x, h, v, n]> {
^bb0(%x: !x, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  %other = tile.reshape %d : (!C) -> !tile.tile<8x192xf32>
  tc.return
}

// RULE 1 in strips: all((at, axis) in apart for axis in axes) => True
// CHECK-LABEL: kernel squared
// CHECK-NOT:   strip
tc.kernel squared <tile, parameters = [x, h, v, n]> {
^bb0(%x: !x, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !Square
  %c = tile.broadcast %v : (f32) -> !tile.tile<192x192xf32>
  %d = tile.mma %a, %a, %c : (!Square, !Square, !tile.tile<192x192xf32>) -> !tile.tile<192x192xf32>
  tc.return
}

// RULE 1: isinstance(op, tile.MmaOp) and not has_rows => False
// CHECK-LABEL: kernel another_product
// CHECK-NOT:   strip
tc.kernel another_product <tile, parameters = [x, h, v, n]> {
^bb0(%x: !x, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  %e = tile.load %x[%n, %n : si64, si64] in !x -> !A
  %f = tile.broadcast %v : (f32) -> !C
  %g = tile.mma %e, %b, %f : (!A, !B, !C) -> !C
  tc.return
}

// RULE 3: isinstance(op, tc.AccessOp) and has_rows => isinstance(op, tc.AccessOp)
// CHECK-LABEL: kernel counts
// CHECK-NOT:   strip
tc.kernel counts <tile, parameters = [x, sums, h, v, n]> {
^bb0(%x: !x, %sums: !sums, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  %old = tc.atomic add relaxed %sums[%n, %n : si64, si64] with %v : f32 in !sums -> f32
  tc.return
}

// RULE 4: and accesses[op.array] == 1 =>
// CHECK-LABEL: kernel stores_twice
// CHECK-NOT:   strip
tc.kernel stores_twice <tile, parameters = [x, out, h, v, m, n]> {
^bb0(%x: !x, %out: !out, %h: f16, %v: f32, %m: si64, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  tile.store %out[%m, %n : si64, si64] = %c : !C in !out
  tile.store %out[%n, %n : si64, si64] = %d : !C in !out
  tc.return
}

// RULE 4: and not in_loop(op) =>
// CHECK-LABEL: kernel stores_in_a_loop
// CHECK-NOT:   strip
tc.kernel stores_in_a_loop <tile, parameters = [x, out, h, v, n]> {
^bb0(%x: !x, %out: !out, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.store %out[%k, %n : si64, si64] = %d : !C in !out
    tc.yield
  }
  tc.return
}

// RULE 4: op.order.data != "relaxed" => False
// CHECK-LABEL: kernel releases
// CHECK-NOT:   strip
tc.kernel releases <tile, parameters = [x, sums, h, v, n]> {
^bb0(%x: !x, %sums: !sums, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !B
  %c = tile.broadcast %v : (f32) -> !C
  %d = tile.mma %a, %b, %c : (!A, !B, !C) -> !C
  %old = tc.atomic add release %sums[%n, %n : si64, si64] with %d : !C in !sums -> !C
  tc.return
}

// RULE 5: size_of(op.result) > MOST_SUMS => False
// CHECK-LABEL: kernel too_wide
// CHECK-NOT:   strip
tc.kernel too_wide <tile, parameters = [x, h, v, n]> {
^bb0(%x: !x, %h: f16, %v: f32, %n: si64):
  %a = tile.broadcast %h : (f16) -> !A
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<16x256xf16>
  %c = tile.broadcast %v : (f32) -> !tile.tile<192x256xf32>
  %d = tile.mma %a, %b, %c : (!A, !tile.tile<16x256xf16>, !tile.tile<192x256xf32>) -> !tile.tile<192x256xf32>
  tc.return
}
