// RUN: tilecc opt %s -p insert-bounds-checks | filecheck %s

tc.kernel k <simt, parameters = [out, x, n], block = [64, 1, 1]> {
^entry(%out: !tc.array<disjoint, f32, [N]>, %x: !tc.array<tensor, f32, [M]>, %n: si64):
  %t = tc.position thread 0
  %length = tc.extent %out 0 : !tc.array<disjoint, f32, [N]>
  %inside = tc.apply lt %t, %length : si64, si64 -> i1
  // CHECK: tc.if %inside
  tc.if %inside : i1 {
    // The guard proves both the assertion and the access.
    // CHECK-NEXT: %v = tc.load %out[%t : si64] in
    tc.check assert %inside() inside : i1
    %v = tc.load %out[%t : si64] in !tc.array<disjoint, f32, [N]> -> f32

    // A thread index is never negative, so one comparison is left, which a second access shares.
    // CHECK-NEXT: %[[M:.*]] = tc.extent %x 0
    // CHECK-NEXT: %[[OK:.*]] = tc.apply lt %t, %[[M]]
    // CHECK-NEXT: tc.check bounds %[[OK]](%t, %[[M]])
    // CHECK-NEXT: tc.load %x[%t : si64] mask %[[OK]]
    // CHECK-NEXT: tc.load %x[%t : si64] mask %[[OK]]
    %a = tc.load %x[%t : si64] in !tc.array<tensor, f32, [M]> -> f32
    %b = tc.load %x[%t : si64] in !tc.array<tensor, f32, [M]> -> f32

    // CHECK: tc.apply ge %n
    // CHECK: tc.check bounds %[[BOTH:.*]](%n,
    // CHECK-NEXT: tc.store %out[%n : si64] = %v : f32 mask %[[BOTH]] : i1 unsafe races
    // CHECK-NEXT: tc.store %out[%n : si64] = %v : f32 unsafe bounds
    tc.store %out[%n : si64] = %v : f32 unsafe races in !tc.array<disjoint, f32, [N]>
    tc.store %out[%n : si64] = %v : f32 unsafe bounds in !tc.array<disjoint, f32, [N]>
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}
