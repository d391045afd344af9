// RUN: not tilecc opt %s -p verify-convergence 2>&1 | filecheck %s
// RUN: sed '/^    simt.barrier/d' %s | tilecc opt - -p verify-convergence

// The first warp takes the branch as a whole: enough for a warp barrier, but not for a block's.
// CHECK: error[E0501]: not every thread of the block reaches this barrier
// CHECK: goes the other way here
// CHECK: simt.barrier
// CHECK-NEXT: waits here
// CHECK-NOT: error
tc.kernel k <simt, block = [64, 1, 1]> {
  %t = tc.position thread 0
  %lanes = tc.constant 32 : si64
  %first = tc.apply lt %t, %lanes : si64, si64 -> i1
  tc.if %first : i1 {
    simt.warp_barrier
    simt.barrier
    tc.yield
  } else {
    tc.yield
  }
  simt.barrier
  tc.return
}
