// RUN: tilecc opt %s -p insert-bounds-checks,version-loops | filecheck %s

// CHECK-LABEL: tc.kernel sweep
// CHECK: tc.apply ge %start
// CHECK: tc.if
// CHECK-NEXT: tc.for
// CHECK-NOT: tc.check
// CHECK: } else {
// CHECK-NEXT: tc.for
// CHECK: tc.check bounds
// CHECK: } {cold}
tc.kernel sweep <simt, parameters = [x, start, stop]> {
^entry(%x: !tc.array<tensor, f32, [M]>, %start: si64, %stop: si64):
  %one = tc.constant 1 : si64
  tc.for %start to %stop step %one : si64, si64, si64 {
  ^turn(%k: si64):
    %v = tc.load %x[%k : si64] in !tc.array<tensor, f32, [M]> -> f32
    tc.fence
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: tc.kernel waits
// CHECK-NOT: tc.if
// CHECK: tc.check bounds
// CHECK-NOT: tc.for
tc.kernel waits <simt, parameters = [x, start, stop]> {
^entry(%x: !tc.array<tensor, f32, [M]>, %start: si64, %stop: si64):
  %one = tc.constant 1 : si64
  tc.for %start to %stop step %one : si64, si64, si64 {
  ^turn(%k: si64):
    %v = tc.load %x[%k : si64] in !tc.array<tensor, f32, [M]> -> f32
    simt.barrier
    tc.yield
  }
  tc.return
}
