// RUN: tilecc opt %s -p 'predicate-branches{ladder=1}' | filecheck %s
// RUN: tilecc opt %s -p predicate-branches | filecheck %s --check-prefix FEW

!x = !tc.array<disjoint, f32, [N]>

// CHECK:       %[[ELSE:.*]] = tc.apply not %inside
// CHECK:       %[[READ:.*]] = simt.read %x{{.*}} mask %inside
// CHECK:       simt.write %x{{.*}} mask %[[ELSE]]
// CHECK-NEXT:  tc.apply select %inside, %[[READ]], %pad
// CHECK-NEXT:  tc.if
// CHECK-NEXT:  simt.barrier
// FEW-COUNT-2: tc.if
tc.kernel guarded <simt, parameters = [x, i, inside, pad]> {
^bb0(%x: !x, %i: si64, %inside: i1, %pad: f32):
  %chosen = tc.if %inside : i1 -> f32 {
    %v = simt.read %x[%i : si64] width 1 in !x -> f32
    tc.yield %v : f32
  } else {
    simt.write %x[%i : si64] width 1 = %pad : f32 in !x
    tc.yield %pad : f32
  }
  tc.if %inside : i1 {
    simt.barrier
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}

// Three guarded stores to global memory are enough.
// FEW-LABEL: tc.kernel stores
// FEW-NOT:   tc.if
tc.kernel stores <simt, parameters = [x, i, inside, v]> {
^bb0(%x: !x, %i: si64, %inside: i1, %v: f32):
  tc.if %inside : i1 {
    simt.write %x[%i : si64] width 1 = %v : f32 in !x
    tc.yield
  } else {
    tc.yield
  }
  tc.if %inside : i1 {
    simt.write %x[%i : si64] width 1 = %v : f32 in !x
    tc.yield
  } else {
    tc.yield
  }
  tc.if %inside : i1 {
    simt.write %x[%i : si64] width 1 = %v : f32 in !x
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}
