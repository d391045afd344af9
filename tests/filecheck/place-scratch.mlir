// RUN: tilecc opt %s -p place-scratch | filecheck %s

!S = !tc.array<shared, ui8, [1024]>

// RULE 1 in live_ranges: if overlap(taken, range(start, start + sizes[op])): => if False:
// RULE 1 in live_ranges: last_user(op.parent, op.results) or op => op
// RULE 3: builder.insert(simt.BarrierOp(group)) => pass
// CHECK-LABEL: kernel takes_over
// CHECK:       simt.alloc lasting align 16 at 0
// CHECK-NEXT:  simt.alloc first align 16 at 1024
// CHECK-NEXT:  simt.read
// CHECK-NEXT:  simt.barrier{{$}}
// CHECK-NEXT:  simt.alloc second align 16 at 1024
// CHECK-NOT:   simt.barrier
tc.kernel takes_over <tile, parameters = [at], warps = 4> {
^bb0(%at: si32):
  %lasting = simt.alloc lasting align 16 : !S
  %first = simt.alloc first align 16 : !S
  %value = simt.read %first[%at : si32] width 1 in !S -> f32
  %second = simt.alloc second align 16 : !S
  simt.write %second[%at : si32] width 1 = %value : f32 in !S
  simt.write %lasting[%at : si32] width 1 = %value : f32 in !S
  tc.return
}

// The next iteration reads `outer` again, and takes `inner` over from this one.
// RULE 1 in live_ranges: max(times[inner] for inner in all_ops(last)) => times[last]
// CHECK-LABEL: kernel in_loop
// CHECK:       simt.alloc outer align 16 at 0
// CHECK:       simt.barrier
// CHECK-NEXT:  simt.alloc inner align 16 at 1024
tc.kernel in_loop <tile, parameters = [at], warps = 4> {
^bb0(%at: si32):
  %outer = simt.alloc outer align 16 : !S
  tc.for %at to %at step %at : si32, si32, si32 {
  ^bb1(%k: si32):
    %value = simt.read %outer[%at : si32] width 1 in !S -> f32
    %inner = simt.alloc inner align 16 : !S
    simt.write %inner[%at : si32] width 1 = %value : f32 in !S
    tc.yield
  }
  tc.return
}

// `large` is placed first and `small` last, so `early` and `late` come to lie in the opposite order.
// RULE 1 in live_ranges: sorted(in_use, key=lambda place: place.start) => in_use
// CHECK-LABEL: kernel out_of_order
// CHECK:       simt.alloc large align 16 at 0
// CHECK:       simt.alloc early align 16 at 2048
// CHECK:       simt.alloc late align 16 at 0
// CHECK:       simt.alloc small align 16 at 3584
tc.kernel out_of_order <tile, parameters = [at], warps = 4> {
^bb0(%at: si32):
  %large = simt.alloc large align 16 : !tc.array<shared, ui8, [2048]>
  %early = simt.alloc early align 16 : !tc.array<shared, ui8, [1536]>
  %a = simt.shared_address %large : !tc.array<shared, ui8, [2048]>
  %late = simt.alloc late align 16 : !tc.array<shared, ui8, [1280]>
  %small = simt.alloc small align 16 : !S
  %b = simt.shared_address %early : !tc.array<shared, ui8, [1536]>
  %c = simt.shared_address %late : !tc.array<shared, ui8, [1280]>
  tc.return
}

// RULE 2 in live_ranges: -(-taken.stop // alignment) * alignment => taken.stop
// CHECK-LABEL: kernel aligns
// CHECK:       simt.alloc second align 16 at 32
tc.kernel aligns <tile, warps = 4> {
  %first = simt.alloc first align 16 : !tc.array<shared, ui8, [20]>
  %second = simt.alloc second align 16 : !tc.array<shared, ui8, [4]>
  tc.return
}

// Barrier 2 is that of one warp group.
// RULE 3 in hazards: op.group.data[0] in (CONSUMER_BARRIER, *STRIP_BARRIERS) => True
// RULE 4: consumers if holds(kernel, hardware.TmaLoadOp) else None => None
// CHECK-LABEL: kernel with_producer
// CHECK:       simt.barrier group [1, 256]
// CHECK-NEXT:  simt.alloc second
tc.kernel with_producer <tile, parameters = [map, at], warps = 8> {
^bb0(%map: !simt.tensor_map, %at: si32):
  %first = simt.alloc first align 16 : !S
  simt.tma_load %map[%at] into %first[%at] signal %first[%at] : !simt.tensor_map, si32, !S, si32, !S, si32
  simt.barrier group [2, 256]
  %second = simt.alloc second align 16 : !S
  tc.return
}

// Another block may already send on it again.
// RULE 1: else [*sent_on, => else [
// CHECK-LABEL: kernel arrivals
// CHECK:       simt.alloc arrivals align 8 at [[AT:[0-9]+]]
// CHECK-NOT:   at [[AT]] :
tc.kernel arrivals <tile, parameters = [at], warps = 4> {
^bb0(%at: si32):
  %arrivals = simt.alloc arrivals align 8 : !S
  simt.send %arrivals[%at : si32] width 1 = %at : si32 in !S on %arrivals : !S
  %later = simt.alloc later align 16 : !tc.array<shared, ui8, [2048]>
  tc.return
}

// RULE 5: if DECLARED not in op.attributes =>
// CHECK-LABEL: kernel declared
// CHECK:       simt.alloc own align 16 :
tc.kernel declared <simt, warps = 4> {
  %own = simt.alloc own align 16 : !S {declared}
  tc.return
}

// RULE 6: [*sizes] if kernel.settings.strips > 1 else =>
// RULE 6: if kernel.settings.strips > 1: => if False:
// CHECK-LABEL: kernel in_strips
// CHECK:       simt.alloc first align 16 at 0
// CHECK:       tc.for
// CHECK:       simt.barrier group [5, 128]
// CHECK:       simt.alloc second align 16 at 1024
tc.kernel in_strips <tile, parameters = [at], warps = 4, strips = 3> {
^bb0(%at: si32):
  %first = simt.alloc first align 16 : !S
  tc.for %at to %at step %at : si32, si32, si32 {
  ^bb1(%k: si32):
    %second = simt.alloc second align 16 : !S
    %byte = simt.read %second[%at : si32] width 1 in !S -> ui8
    tc.yield
  }
  tc.return
}
