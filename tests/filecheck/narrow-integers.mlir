// RUN: tilecc opt %s -p narrow-integers | filecheck %s --check-prefixes CHECK,COMPACT
// RUN: sed 's/, compact = true//' %s | tilecc opt - -p narrow-integers | filecheck %s --check-prefixes CHECK,HUGE

!x = !tc.array<disjoint, si64, [N], strides = [unit]>

// An offset needs only its low half in a compact launch. A stored value needs all of it.
// COMPACT: %at = tc.apply mul {{.*}} -> si32
// HUGE:    %at = tc.apply mul {{.*}} -> si64
// CHECK:   %stored = tc.apply mul {{.*}} -> si64
// CHECK:   tc.apply floordiv {{.*}} -> ui32
// COMPACT: tc.for {{.*}} : si32, si32, si32
// HUGE:    tc.for {{.*}} : si64, si64, si64
// CHECK:   } {no_wrap}
tc.kernel narrows <simt, parameters = [x, n], block = [256, 1, 1], compact = true> {
^bb0(%x: !x, %n: si64):
  %t = tc.position thread 0
  %seven = tc.constant 7 : si64
  %at = tc.apply mul %t, %n : si64, si64 -> si64
  %stored = tc.apply mul %n, %seven : si64, si64 -> si64
  simt.write %x[%at : si64] width 1 = %stored : si64 in !x
  %group = tc.apply floordiv %t, %seven : si64, si64 -> si64
  %size = tc.extent %x 0 : !x
  tc.for %group to %size step %seven : si64, si64, si64 {
  ^bb1(%i: si64):
    simt.write %x[%i : si64] width 1 = %i : si64 in !x
    tc.yield
  }
  tc.return
}
