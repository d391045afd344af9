// RUN: tilecc opt %s -p vectorize-accesses | filecheck %s

!aligned = !tc.array<disjoint, f32, [N], strides = [unit], aligned = true>
!loose = !tc.array<disjoint, f32, [N], strides = [unit]>

// CHECK-LABEL: tc.kernel merges
// CHECK:       simt.read %x{{.*}} width 2
// CHECK-NOT:   simt.read
// CHECK:       %[[SWAPPED:.*]] = simt.pick %b, %a [0, 1]
// CHECK-NEXT:  simt.write %x[%even : si64] width 2 = %[[SWAPPED]]
// CHECK-NEXT:  tc.return
tc.kernel merges <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %even = tc.apply add %i, %i : si64, si64 -> si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %a : f32 in !aligned
  simt.write %x[%even : si64] width 1 = %b : f32 in !aligned
  tc.return
}

// CHECK-LABEL: tc.kernel in_place
// CHECK:       simt.read %x{{.*}} width 2
// CHECK:       simt.write %x{{.*}} width 2
tc.kernel in_place <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %even = tc.apply add %i, %i : si64, si64 -> si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%even : si64] width 1 = %a : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %b : f32 in !aligned
  tc.return
}

// In turn: an unaligned array, an offset that may be odd, a write between, a barrier between.
// CHECK-LABEL: tc.kernel refuses
// CHECK-NOT:   width 2
tc.kernel refuses <simt, parameters = [x, y, i]> {
^bb0(%x: !aligned, %y: !loose, %i: si64):
  %one = tc.constant 1 : si64
  %even = tc.apply add %i, %i : si64, si64 -> si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %next = tc.apply add %i, %one : si64, si64 -> si64
  %a = simt.read %y[%even : si64] width 1 in !loose -> f32
  %b = simt.read %y[%odd : si64] width 1 in !loose -> f32
  %c = simt.read %x[%i : si64] width 1 in !aligned -> f32
  %d = simt.read %x[%next : si64] width 1 in !aligned -> f32
  %e = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%i : si64] width 1 = %a : f32 in !aligned
  %f = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  simt.barrier
  %g = simt.read %x[%even : si64] width 1 in !aligned -> f32
  tc.return
}
