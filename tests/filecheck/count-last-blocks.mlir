// RUN: tilecc opt %s -p count-last-blocks | filecheck %s

// RULE 1: first + site => first
// RULE 3: builder.insert(tc.AtomicOp("store" => (tc.AtomicOp("store"
// CHECK-LABEL: kernel two_calls <tile, parameters = [_tc_counters], grid_rank = 2, counters = {{.}}[1], []]>
// CHECK:       [[ROW:%\w+]] = tc.position block 1
// CHECK:       tc.atomic add acq_rel %counters[[[FIRST:%\w+]] :
// CHECK:       [[LAST:%\w+]] = tc.apply eq
// CHECK:       tc.atomic store relaxed %counters[[[FIRST]] : si64] {{.*}} mask [[LAST]]
// CHECK:       tc.constant 2 : si64
// CHECK:       tc.constant 1 : si64
// CHECK-NEXT:  [[SECOND:%\w+]] = tc.constant 1 : si64
// CHECK:       tc.atomic add acq_rel %counters[[[SECOND]] :
tc.kernel two_calls <tile, grid_rank = 2> {
  %of_row = tc.last_block along 0
  %of_all = tc.last_block
  tc.return
}

// RULE 2: if not follows_barrier: => if False:
// RULE 2: order="acq_rel" => order="relaxed"
// CHECK-LABEL: kernel by_threads
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.if
// CHECK:       tc.atomic add acq_rel
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel by_threads <simt, block = [64, 1, 1]> {
  %last = tc.last_block
  tc.return
}
