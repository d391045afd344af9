// RUN: tilecc opt %s -p specialize-warps | filecheck %s

!x = !tc.array<tensor, f16, [N]>
!Ring = !tile.ring<64x64xf16, offsets = []>
!Buffer = !tile.buffer<64x64xf16, offsets = []>
!out = !tc.array<disjoint, si64, [N]>

// RULE 1: [*fetches, *shares] => [*fetches]
// RULE 2: op not in self.needed.ops and not isinstance(op, tc.YieldOp) => False
// RULE 3: Rewriter.erase_op(share) => pass
// RULE 3: Rewriter.erase_op(fetch) => pass
// RULE 4: if op not in lasting] => ]
// CHECK-LABEL: kernel splits
// CHECK:       tile.allocate_ring
// CHECK-NEXT:  tile.specialize producer
// CHECK-NEXT:  tile.share
// CHECK-NEXT:  tc.for
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  %[[AT:.*]] = tc.apply add
// CHECK-NEXT:  tile.fill %ring, %x[%[[AT]]]
// CHECK-NEXT:  tc.yield
// CHECK:       } consumer {
// CHECK-NEXT:  tc.for
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  tc.apply add
// CHECK-NEXT:  tile.acquire %ring
// CHECK-NEXT:  tc.store
tc.kernel splits <tile, parameters = [x, out, n, flag]> {
^bb0(%x: !x, %out: !out, %n: si64, %flag: i1):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  tile.share %ring if %flag : !Ring, i1
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply add %k, %n : si64, si64 -> si64
    %b = tile.fetch %ring, %x[%at] : (!Ring, !x, si64) -> !Buffer
    tc.store %out[%n : si64] = %k : si64 in !out
    tc.yield
  }
  tc.return
}

// The producer carries `at` and drops `count`.
// RULE 1: needed.add(missing) => break
// RULE 1 in dataflow: work += self._sources.get(item, ()) => pass
// RULE 2: if position not in dropped] => ]
// CHECK-LABEL: kernel carried
// CHECK:       producer
// CHECK-NEXT:  tc.for {{.*}} carry %n : si64 -> si64
// CHECK-NEXT:  ^bb0(%{{.*}}: si64, %[[AT:.*]]: si64)
// CHECK-NEXT:  tile.fill %ring, %x[%[[AT]]]
// CHECK-NEXT:  %[[NEXT:.*]] = tc.apply add %[[AT]],
// CHECK-NEXT:  tc.yield %[[NEXT]] :
tc.kernel carried <tile, parameters = [x, n, stop]> {
^bb0(%x: !x, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %last, %total = tc.for %n to %stop step %n : si64, si64, si64 carry %n, %stop : si64, si64 -> si64, si64 {
  ^bb1(%k: si64, %at: si64, %count: si64):
    %b = tile.fetch %ring, %x[%at] : (!Ring, !x, si64) -> !Buffer
    %next = tc.apply add %at, %n : si64, si64 -> si64
    %more = tc.apply mul %count, %n : si64, si64 -> si64
    tc.yield %next, %more : si64, si64
  }
  tc.return
}

// The loop may have no iteration, and its result is then its first value.
// CHECK-LABEL: kernel after_a_loop
// CHECK:       producer
// CHECK-NEXT:  %[[START:.*]] = tc.apply neg
// CHECK-NEXT:  %[[LAST:.*]] = tc.for {{.*}} carry %[[START]]
// CHECK:       tile.fill %ring, %x[%[[LAST]]]
tc.kernel after_a_loop <tile, parameters = [x, n, stop]> {
^bb0(%x: !x, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %start = tc.apply neg %n : si64 -> si64
  %last = tc.for %n to %stop step %n : si64, si64, si64 carry %start : si64 -> si64 {
  ^bb1(%k: si64, %old: si64):
    tc.yield %k : si64
  }
  %b = tile.fetch %ring, %x[%last] : (!Ring, !x, si64) -> !Buffer
  tc.return
}

// RULE 1 in dataflow: and self._matters(op, places) => and False
// CHECK-LABEL: kernel exits
// CHECK:       producer
// CHECK:       tc.if %flag
// CHECK-NEXT:  tc.break done
// CHECK:       tile.fill
// CHECK:       } consumer {
tc.kernel exits <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  tc.scope label done {
    tc.if %flag : i1 { tc.break done } else { tc.yield }
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    tc.yield
  }
  tc.return
}

// RULE 4: if not rings(kernel, "tma"): => if False:
// CHECK-LABEL: kernel no_tma
// CHECK-NOT:   tile.specialize
tc.kernel no_tma <tile> {
  %ring = tile.allocate_ring cp_async slots 2 sharers 1 : !Ring
  tc.return
}

// RULE 1 in dataflow: if isinstance(op, tc.ForOp | tc.LoopOp): => if isinstance(op, tc.ForOp):
// RULE 1 in dataflow: isinstance(target, tc.ForOp | tc.LoopOp) and => isinstance(target, tc.ForOp) and
// CHECK-LABEL: kernel while_loop
// CHECK:       producer
// CHECK-NEXT:  tc.loop carry %n : si64 label again -> si64 {
// CHECK-NEXT:  ^bb0(%[[AT:.*]]: si64)
// CHECK-NEXT:  tile.fill %ring, %x[%[[AT]]]
// CHECK-NEXT:  %[[NEXT:.*]] = tc.apply add
// CHECK:       tc.continue again %[[NEXT]] :
// CHECK:       } consumer {
tc.kernel while_loop <tile, parameters = [x, n, stop, flag]> {
^bb0(%x: !x, %n: si64, %stop: si64, %flag: i1):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %last = tc.loop carry %n, %stop : si64, si64 label again -> si64 {
  ^bb1(%at: si64, %unused: si64):
    %b = tile.fetch %ring, %x[%at] : (!Ring, !x, si64) -> !Buffer
    %next = tc.apply add %at, %n : si64, si64 -> si64
    tc.if %flag : i1 { tc.continue again %next, %unused : si64, si64 } else { tc.yield }
    tc.break again %at : si64
  }
  %c = tile.fetch %ring, %x[%last] : (!Ring, !x, si64) -> !Buffer
  tc.return
}

// RULE 5: for op in reversed(own): => for op in ():
// RULE 5: return staging.ring_of(op.ring).role => return "multiplier"
// RULE 5: Builder.before(collect).insert(staging.PublishOp(collect.sums)) => pass
// CHECK-LABEL: kernel multiplier
// CHECK:       } consumer {
// CHECK-NEXT:  tile.acquire %own
// CHECK-NEXT:  tile.collect %sums
// CHECK:       } multiplier {
// CHECK-NEXT:  %[[B:.*]] = tile.acquire %ring
// CHECK-NEXT:  tile.accumulate %[[B]], %[[B]] onto %sums
// CHECK-NEXT:  tile.release %ring
// CHECK-NEXT:  tile.publish %sums
tc.kernel multiplier <tile, parameters = [x, n], arch = sm_100a> {
^bb0(%x: !x, %n: si64):
  %sums = tile.allocate_sums slots 2 of <64x64xf32> : !simt.tensor_memory<128>
  %ring = tile.allocate_ring tma slots 2 sharers 1 for multiplier : !Ring
  %own = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %other = tile.fetch %own, %x[%n] : (!Ring, !x, si64) -> !Buffer
  tile.accumulate %b, %b onto %sums : !Buffer, !Buffer, !simt.tensor_memory<128>
  tile.release %ring keep 0 : !Ring
  %sum = tile.collect %sums : (!simt.tensor_memory<128>) -> !tile.tile<64x64xf32>
  tc.return
}

!e = !tc.array<tensor, f8E8M0FNU, [N, N]>
!ScaleRing = !tile.ring<128x4xf8E8M0FNU, offsets = []>
!ScaleSlot = !tile.buffer<128x4xf8E8M0FNU, offsets = []>
!Scales = !tile.tile<128x4xf8E8M0FNU>

// RULE 6: remove_dead_code(kernel.body.block) => pass
// RULE 6: op.attributes if isinstance(op, tc.AccessOp) else {} => {}
// RULE 6: kernel.update(producer_registers=scaler_registers(_body(kernel))) => pass
// CHECK-LABEL: kernel scaler
// CHECK-SAME:  producer_registers = 168
// CHECK:       } consumer {
// CHECK-NEXT:  tc.yield
// CHECK:       } multiplier {
// CHECK-NEXT:  tile.acquire %ring
// CHECK-NEXT:  tile.accumulate
// CHECK:       } scaler {
// CHECK-NEXT:  tile.acquire %own
// CHECK-NEXT:  tile.read
// CHECK-NEXT:  tile.release %own
// CHECK-NEXT:  tile.load {{.*}} {inside
// CHECK-NEXT:  tile.supply
tc.kernel scaler <tile, parameters = [x, n, e], arch = sm_100a> {
^bb0(%x: !x, %n: si64, %e: !e):
  %sums = tile.allocate_sums slots 2 of <64x64xf32> : !simt.tensor_memory<128>
  %scales = tile.allocate_scales slots 4 of [128, 4] and [128, 4] : !simt.tensor_memory<32>
  %ring = tile.allocate_ring tma slots 2 sharers 1 for multiplier : !Ring
  %own = tile.allocate_ring tma slots 2 sharers 1 for scaler : !ScaleRing
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %slot = tile.fetch %own, %e[%n, %n] : (!ScaleRing, !e, si64, si64) -> !ScaleSlot
  %left = tile.read %slot at 0 : (!ScaleSlot) -> !Scales
  tile.release %own keep 0 : !ScaleRing
  %right = tile.load %e[%n, %n : si64, si64] in !e -> !Scales {inside = #tc.ints [0]}
  tile.supply %left, %right into %scales : !Scales, !Scales, !simt.tensor_memory<32>
  tile.accumulate %b, %b onto %sums : !Buffer, !Buffer, !simt.tensor_memory<128> scales %scales : !simt.tensor_memory<32>
  tc.return
}
