// RUN: tilecc opt %s -p address-peers | filecheck %s

!s = !tc.array<distributed, f32, [2, 64]>

// RULE 1: and constant_of(op.inputs[1]) == blocks =>
// RULE 1: == ("block", 0) => is not None
// CHECK-LABEL: kernel own_rank
// CHECK:       %own = tc.load %s[
// CHECK:       simt.peer
// CHECK:       simt.peer
tc.kernel own_rank <simt, parameters = [n, flag], cluster = 2> {
^bb0(%n: si64, %flag: i1):
  %s = simt.alloc s align 16 : !s
  %x = tc.position block 0
  %y = tc.position block 1
  %two = tc.constant 2 : si64
  %three = tc.constant 3 : si64
  %rank = tc.apply mod %x, %two : si64, si64 -> si64
  %by_y = tc.apply mod %y, %two : si64, si64 -> si64
  %by_three = tc.apply mod %x, %three : si64, si64 -> si64
  %own = tc.load %s[%rank, %n : si64, si64] in !s -> f32
  %a = tc.load %s[%by_y, %n : si64, si64] in !s -> f32
  %b = tc.load %s[%by_three, %n : si64, si64] in !s -> f32
  tc.return
}

// RULE 2: if is_box(op): => if False:
// CHECK-LABEL: kernel box
// CHECK:       %[[PAST:.*]] = tc.apply sub %n,
// CHECK:       tile.load %{{.*}}[%[[PAST]], %n
tc.kernel box <simt, parameters = [n, flag], cluster = 2> {
^bb0(%n: si64, %flag: i1):
  %s = simt.alloc s align 16 : !s
  %t = tile.load %s[%n, %n : si64, si64] in !s -> !tile.tile<1x4xf32>
  tc.return
}

// RULE 3: op.participants <= Scope.CLUSTER => True
// RULE 3: if not any(map(_meets_cluster, ops[:first])): => if False:
// RULE 4: builder.anchor = None builder.insert(simt.BarrierOp(across=Scope.CLUSTER)) => builder.anchor = None
// CHECK-LABEL: kernel block_barriers
// CHECK:       simt.barrier across cluster
// CHECK-NEXT:  tc.scope
// CHECK:       simt.barrier across cluster
// CHECK-NEXT:  tc.return
tc.kernel block_barriers <simt, parameters = [n, flag], cluster = 2> {
^bb0(%n: si64, %flag: i1):
  %s = simt.alloc s align 16 : !s
  simt.barrier
  %v = tc.load %s[%n, %n : si64, si64] in !s -> f32
  simt.barrier
  tc.return
}

// RULE 4: or any(holds(op, tc.ReturnOp) for op in ops[first:closing]) =>
// CHECK-LABEL: kernel leaves_first
// CHECK:       tc.break stay
tc.kernel leaves_first <simt, parameters = [n, flag], cluster = 2> {
^bb0(%n: si64, %flag: i1):
  %s = simt.alloc s align 16 : !s
  simt.barrier across cluster
  %v = tc.load %s[%n, %n : si64, si64] in !s -> f32
  tc.if %flag : i1 { tc.return } else { tc.yield }
  simt.barrier across cluster
  tc.return
}

// CHECK-LABEL: kernel has_its_own
// CHECK-COUNT-2: simt.barrier
// CHECK-NEXT:  tc.return
tc.kernel has_its_own <simt, parameters = [n, flag], cluster = 2> {
^bb0(%n: si64, %flag: i1):
  %s = simt.alloc s align 16 : !s
  simt.barrier across cluster
  %v = tc.load %s[%n, %n : si64, si64] in !s -> f32
  simt.barrier across cluster
  tc.return
}
