// RUN: tilecc opt %s -p span-cluster | filecheck %s

!S = !tc.array<shared, ui8, [8]>

// RULE 1: kernel.update(block=(threads, 1, 1), cluster=blocks) => pass
// RULE 1: builder.apply("add", op.result, builder.apply("mul", rank, threads)) => op.result
// RULE 1: builder.apply("floordiv", op.result, blocks) => op.result
// CHECK-LABEL: kernel numbers
// CHECK-SAME:  block = [32, 1, 1]
// CHECK-SAME:  cluster = 2
// CHECK:       %[[THREAD:.*]] = tc.apply add %thread
// CHECK:       %[[PIECE:.*]] = tc.apply floordiv %block
// CHECK:       tc.print {{.*}} %[[THREAD]]
// CHECK-NEXT:  tc.print {{.*}} %[[PIECE]]
tc.kernel numbers <tile, block = [64, 1, 1], warps = 1, span = 2> {
  %thread = tc.position thread 0
  %block = tc.position block 0
  tc.print [#tc.word a, #tc.word b] %thread : si64
  tc.print [#tc.word a, #tc.word b] %block : si64
  tc.return
}

// RULE 2: across=Scope.CLUSTER =>
// CHECK-LABEL: kernel barrier
// CHECK-NEXT:  simt.barrier across cluster
// CHECK-NEXT:  tc.return
tc.kernel barrier <tile, block = [64, 1, 1], warps = 1, span = 2> {
  simt.barrier
  tc.return
}

// RULE 3: Builder.before(first).insert(hardware.InstructionOp("fence_mbarrier_init")) => pass
// RULE 3: Builder.before(first).insert(hardware.InstructionOp("cluster_barrier")) => pass
// RULE 3: kernel.body.block.find_ancestor_op_in_block(sends[0]) or =>
// CHECK-LABEL: kernel sends
// CHECK:       fence_mbarrier_init
// CHECK-NEXT:  cluster_barrier
// CHECK-NEXT:  tc.if
tc.kernel sends <tile, parameters = [at, flag], block = [64, 1, 1], warps = 1, span = 2> {
^bb0(%at: si32, %flag: i1):
  %arrivals = simt.alloc arrivals align 8 : !S
  %exchange = simt.alloc exchange align 16 : !S
  tc.if %flag : i1 {
    simt.send %exchange[%at : si32] width 1 = %at : si32 in !S on %arrivals : !S
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}
