// RUN: tilecc opt %s -p overlap-launches | filecheck %s

!x = !tc.array<tensor, f32, [N]>
!out = !tc.array<disjoint, f32, [N]>

// CHECK-LABEL: tc.kernel waits
// CHECK:       simt.barrier
// CHECK-NEXT:  wait_for_previous_grid
// CHECK-NEXT:  launch_next_grid
// CHECK-NEXT:  simt.read
tc.kernel waits <simt, parameters = [x, i]> {
^bb0(%x: !x, %i: si64):
  simt.barrier
  %v = simt.read %x[%i : si64] width 1 in !x -> f32
  tc.return
}

// CHECK-LABEL: tc.kernel streams
// CHECK-NOT:   simt.instruction
tc.kernel streams <simt, parameters = [out, x, n]> {
^bb0(%out: !out, %x: !x, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%i: si64):
    %v = simt.read %x[%i : si64] width 1 in !x -> f32
    simt.write %out[%i : si64] width 1 = %v : f32 in !out
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: tc.kernel ladder
// CHECK-NOT:   simt.instruction
tc.kernel ladder <simt, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %v = simt.read %x[%n : si64] width 1 in !x -> f32
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%i: si64):
    simt.barrier
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: tc.kernel ampere
// CHECK-NOT:   simt.instruction
tc.kernel ampere <simt, arch = sm_80> {
  tc.return
}
