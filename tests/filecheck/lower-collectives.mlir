// RUN: tilecc opt %s -p lower-collectives | filecheck %s

// RULE 1: threads % self.width and op.scope.data == "warp" => False
// RUN: sed 's/\[160,/[144,/' %s | not tilecc opt - -p lower-collectives 2>&1 | filecheck %s --check-prefix PART
// PART: error[E0503]: a warp collective needs whole groups, not 144 threads
// CHECK-LABEL: kernel warp
// CHECK-COUNT-5: tc.apply max
// CHECK-NOT:   simt.barrier
tc.kernel warp <simt, parameters = [v], block = [160, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective warp max %v : (f32) -> f32
  tc.return
}

// RULE 1: if self.threads % self.width: => if False:
// RULE 1: [thread], value)) self._barrier() => [thread], value))
// RULE 1: ], ) self._barrier() => ])
// CHECK-LABEL: kernel part_of_a_warp
// CHECK-NOT:   simt.shuffle
// CHECK:       tc.store
// CHECK-NEXT:  simt.barrier
// CHECK:       tc.for {{.*}} carry %v
// CHECK:       tc.apply max
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.return
tc.kernel part_of_a_warp <simt, parameters = [v], block = [48, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block max %v : (f32) -> f32
  tc.return
}

// RULE 5: builder.constant(0, dtype_of(value)) if function == "add" else value => value
// RULE 5: , "exclusive_scan": thread} => }
// CHECK-LABEL: kernel scan_in_part_of_a_warp
// CHECK:       %[[T:.*]] = tc.position thread 0
// CHECK:       %[[NONE:.*]] = tc.constant 0.0
// CHECK-NEXT:  tc.for %{{.*}} to %[[T]] {{.*}} carry %[[NONE]]
tc.kernel scan_in_part_of_a_warp <simt, parameters = [v], block = [48, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block exclusive_scan %v : (f32) -> f32
  tc.return
}

// RULE 2 in builder: for axis in (1, 2) if => for axis in (1,) if
// RULE 2 in builder: prod(block[:axis]) => block[0]
// CHECK-LABEL: kernel three_axes
// CHECK:       tc.position thread 1
// CHECK-NEXT:  tc.constant 8
// CHECK:       tc.position thread 2
// CHECK-NEXT:  tc.constant 16
tc.kernel three_axes <simt, parameters = [v], block = [8, 2, 4]> {
^bb0(%v: f32):
  %result = simt.collective block sum %v : (f32) -> f32
  tc.return
}

// Four warps' totals take two more shuffles, and a single use needs one barrier.
// RULE 3: , builder.apply("eq", self.lane, WARP_SIZE - 1))) => ))
// RULE 3: self._barrier() exists => exists
// RULE 6: op.attributes["collective"] = UnitAttr() => pass
// CHECK-LABEL: kernel block
// CHECK:       simt.alloc warp_totals {{.*}}<shared, f32, [4]> {collective}
// CHECK-COUNT-5: simt.shuffle xor
// CHECK:       %[[LAST:.*]] = tc.apply eq
// CHECK-NEXT:  tc.store {{.*}} mask %[[LAST]]
// CHECK-NEXT:  simt.barrier {collective}
// CHECK-NEXT:  tc.load
// CHECK-NOT:   simt.barrier
// CHECK-COUNT-2: simt.shuffle xor
// CHECK-NOT:   simt.shuffle
tc.kernel block <simt, parameters = [v], block = [128, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block sum %v : (f32) -> f32
  tc.return
}

// RULE 3: if in_loop(self.op): => if False:
// CHECK-LABEL: kernel repeated
// CHECK:       simt.alloc
// CHECK:       tc.for
// CHECK:       simt.barrier
// CHECK:       tc.load
// CHECK-NEXT:  simt.barrier
tc.kernel repeated <simt, parameters = [v, n], block = [64, 1, 1]> {
^bb0(%v: f32, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %result = simt.collective block sum %v : (f32) -> f32
    tc.yield
  }
  tc.return
}

// RULE 4: exists = builder.apply("lt", source, self.warps) => pass
// CHECK-LABEL: kernel sum_of_three_warps
// CHECK:       simt.barrier
// CHECK:       %[[EXISTS:.*]] = tc.apply lt
// CHECK-NEXT:  tc.load {{.*}} mask %[[EXISTS]]
tc.kernel sum_of_three_warps <simt, parameters = [v], block = [96, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block sum %v : (f32) -> f32
  tc.return
}

// RULE 4: elif sources > self.warps: => elif False:
// RULE 4: sources > self.warps and function == "add" => sources > self.warps
// CHECK-LABEL: kernel maximum_of_three_warps
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.constant 2
// CHECK-NEXT:  %[[AT:.*]] = tc.apply min
// CHECK-NEXT:  tc.load %{{.*}}[%[[AT]] : si64] in
tc.kernel maximum_of_three_warps <simt, parameters = [v], block = [96, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block max %v : (f32) -> f32
  tc.return
}

// RULE 5: builder.apply("select", builder.apply("ge", self.lane, 1 << bit), total, value) => total
// RULE 5: if exclusive: => if False:
// RULE 5: builder.apply("select", is_later, builder.apply("add", before, result), result) => builder.apply("add", before, result)
// CHECK-LABEL: kernel scan
// CHECK-COUNT-5: tc.apply select
// CHECK:       tc.apply gt
// CHECK:       simt.shuffle up
// CHECK:       %[[OWN:.*]] = tc.apply select
// CHECK:       simt.barrier
// CHECK:       simt.shuffle index
// CHECK:       %[[LATER:.*]] = tc.apply gt
// CHECK-NEXT:  %[[SUM:.*]] = tc.apply add
// CHECK-NEXT:  tc.apply select %[[LATER]], %[[SUM]], %[[OWN]]
tc.kernel scan <simt, parameters = [v], block = [64, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective block exclusive_scan %v : (f32) -> f32
  tc.return
}

// CHECK-LABEL: kernel inclusive_scan_of_a_warp
// CHECK-COUNT-5: simt.shuffle up
// CHECK-NOT:   simt.
tc.kernel inclusive_scan_of_a_warp <simt, parameters = [v], block = [64, 1, 1]> {
^bb0(%v: f32):
  %result = simt.collective warp scan %v : (f32) -> f32
  tc.return
}

// RULE 3 in dataflow: isinstance(parent, tc.ForOp | tc.LoopOp) => isinstance(parent, tc.ForOp)
// CHECK-LABEL: kernel in_while_loop
// CHECK-COUNT-2: simt.barrier
tc.kernel in_while_loop <simt, parameters = [v], block = [64, 1, 1]> {
^bb0(%v: f32):
  tc.loop label again {
    %result = simt.collective block sum %v : (f32) -> f32
    tc.yield
  }
  tc.return
}

// RULE 7: and self.width == WARP_SIZE =>
// RULE 7: range(0, dtype.bits, _SUMMED_BITS) => range(0, dtype.bits, 32)
// CHECK-LABEL: kernel by_instruction
// CHECK-COUNT-2: simt.shuffle xor {{.*}} width 4
// CHECK-COUNT-3: simt.collective warp sum {{.*}} -> ui32
// CHECK-NOT:   simt.shuffle
tc.kernel by_instruction <simt, parameters = [v], block = [32, 1, 1]> {
^bb0(%v: si64):
  %four = simt.collective warp sum %v width 4 : (si64) -> si64
  %all = simt.collective warp sum %v : (si64) -> si64
  tc.return
}
