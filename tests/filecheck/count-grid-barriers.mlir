// RUN: tilecc opt %s -p count-grid-barriers | filecheck %s

// RULE 1: find(kernel, simt.BarrierOp) => ()
// RULE 1: lent_counters(kernel) kernel => kernel
// CHECK-LABEL: kernel nested
// CHECK-SAME:  parameters = [flag, _tc_counters], cooperative = true
tc.kernel nested <simt, parameters = [flag]> {
^bb0(%flag: i1):
  tc.if %flag : i1 {
    simt.barrier across grid
    tc.yield
  } else { tc.yield }
  tc.return
}

// CHECK-LABEL: kernel narrower
// CHECK-NOT:   cooperative
tc.kernel narrower <simt, cluster = 2> {
  simt.barrier across cluster
  tc.return
}
