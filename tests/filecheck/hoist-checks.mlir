// RUN: tilecc opt %s -p hoist-checks | filecheck %s

// CHECK: %nonzero = tc.apply ne %n, %zero
// CHECK: %[[RUNS:.*]] = tc.apply gt %stop, %zero
// CHECK: %[[SKIPPED:.*]] = tc.apply not %[[RUNS]]
// CHECK: %[[EITHER:.*]] = tc.apply or %[[SKIPPED]], %nonzero
// CHECK-NEXT: tc.check division %[[EITHER]]() invariant
// CHECK-NEXT: tc.for
// CHECK: tc.check assert %small() changing
// CHECK: tc.break
// CHECK: tc.check assert %nonzero() after_an_exit
tc.kernel k <simt, parameters = [n, stop]> {
^entry(%n: si64, %stop: si64):
  %zero = tc.constant 0 : si64
  %one = tc.constant 1 : si64
  tc.for %zero to %stop step %one : si64, si64, si64 label turns {
  ^turn(%k: si64):
    %nonzero = tc.apply ne %n, %zero : si64, si64 -> i1
    tc.check division %nonzero() invariant : i1
    %small = tc.apply lt %k, %n : si64, si64 -> i1
    tc.check assert %small() changing : i1
    tc.if %small : i1 {
      tc.break turns
    } else {
      tc.yield
    }
    tc.check assert %nonzero() after_an_exit : i1
    tc.yield
  }
  tc.return
}
