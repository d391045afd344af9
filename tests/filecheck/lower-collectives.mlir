// RUN: tilecc opt %s -p lower-collectives | filecheck %s

// CHECK-LABEL:   tc.kernel warp
// CHECK-COUNT-5: tc.apply max
// CHECK-NOT:     simt.barrier
tc.kernel warp <simt, parameters = [v], block = [128, 1, 1]> {
^bb0(%v: f32):
  %most = simt.collective warp max %v : (f32) -> f32
  tc.return
}

// Four warps' totals take two more shuffles, and a single use needs one barrier.
// CHECK-LABEL:   tc.kernel block
// CHECK:         simt.alloc warp_totals {{.*}}<shared, f32, [4]>
// CHECK-COUNT-5: simt.shuffle xor
// CHECK:         tc.store
// CHECK-NEXT:    simt.barrier
// CHECK-NEXT:    tc.load
// CHECK-NOT:     simt.barrier
// CHECK-COUNT-2: simt.shuffle xor
// CHECK-NOT:     simt.shuffle
tc.kernel block <simt, parameters = [v], block = [128, 1, 1]> {
^bb0(%v: f32):
  %sum = simt.collective block sum %v : (f32) -> f32
  tc.return
}

// In a loop, a second barrier keeps the next turn from overwriting the totals.
// CHECK-LABEL: tc.kernel repeated
// CHECK:       simt.alloc
// CHECK:       tc.for
// CHECK:       simt.shuffle up
// CHECK:       simt.barrier
// CHECK:       tc.load
// CHECK-NEXT:  simt.barrier
// CHECK:       simt.shuffle index
tc.kernel repeated <simt, parameters = [v, n], block = [64, 1, 1]> {
^bb0(%v: f32, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%turn: si64):
    %running = simt.collective block scan %v : (f32) -> f32
    tc.yield
  }
  tc.return
}
