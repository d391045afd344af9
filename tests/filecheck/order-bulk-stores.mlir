// RUN: tilecc opt %s -p order-bulk-stores | filecheck %s

!z = !tc.array<disjoint, f32, [N]>
!T = !tile.tile<64xf32>

// A barrier alone does not wait for TMA.
// RULE 1: builder.insert(staging.DrainOp()) => pass
// RULE 1: builder.insert(simt.BarrierOp()) => pass
// RULE 1: , barriers_suffice=False =>
// RULE 1: or _may_clash(boxes, earlier, later) =>
// CHECK-LABEL: kernel read_later
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel read_later <tile, parameters = [z, t, n, m]> {
^bb0(%z: !z, %t: !T, %n: si64, %m: si64):
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  simt.barrier
  %back = tc.load %z[%m : si64] in !z -> f32
  tc.return
}

// An earlier read, another array, and adds.
// CHECK-LABEL: kernel needs_none
// CHECK-NOT:   tile.drain
tc.kernel needs_none <tile, parameters = [z, y, t, v, n, m]> {
^bb0(%z: !z, %y: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  %back = tc.load %z[%m : si64] in !z -> f32
  tile.bulk_store %z[%n] = %t kind add : !z, !T, si64
  tile.bulk_store %z[%m] = %t kind add : !z, !T, si64
  %old = tc.atomic add relaxed %z[%m : si64] with %v : f32 in !z -> f32
  tile.bulk_store %y[%n] = %t : !z, !T, si64
  tc.return
}

// RULE 2: _orders(later, "release") or =>
// RULE 2: isinstance(op, tc.FenceOp) or =>
// RULE 3: _orders(earlier, "acquire") or =>
// CHECK-LABEL: kernel fence
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.fence
// CHECK-NEXT:  tile.drain
tc.kernel fence <tile, parameters = [z, y, t, n]> {
^bb0(%z: !z, %y: !z, %t: !T, %n: si64):
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tc.fence
  tile.bulk_store %y[%n] = %t : !z, !T, si64
  tc.return
}

// RULE 2: (order, "acq_rel") => (order,)
// RULE 2: (order, "acq_rel") => ("acq_rel",)
// CHECK-LABEL: kernel releases
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.atomic add release
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.atomic add acq_rel
tc.kernel releases <tile, parameters = [z, y, t, v, n, m]> {
^bb0(%z: !z, %y: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  %old = tc.atomic add release %y[%m : si64] with %v : f32 in !z -> f32
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  %again = tc.atomic add acq_rel %y[%m : si64] with %v : f32 in !z -> f32
  tc.return
}

// CHECK-LABEL: kernel acquires
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel acquires <tile, parameters = [z, y, t, v, n, m]> {
^bb0(%z: !z, %y: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  %old = tc.atomic add acquire %y[%m : si64] with %v : f32 in !z -> f32
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tc.return
}

// RULE 3: or (writes and _may_clash(boxes, later, earlier)) =>
// CHECK-LABEL: kernel written_before
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel written_before <tile, parameters = [z, t, v, n, m]> {
^bb0(%z: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  tc.store %z[%m : si64] = %v : f32 in !z
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tc.return
}

// RULE 4: _only_adds(bulk) and =>
// CHECK-LABEL: kernel store_then_add
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.atomic
tc.kernel store_then_add <tile, parameters = [z, t, v, n, m]> {
^bb0(%z: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  %old = tc.atomic add relaxed %z[%m : si64] with %v : f32 in !z -> f32
  tc.return
}

// RULE 4: and _only_adds(other) =>
// RULE 4: and op.kind.data == "add" =>
// CHECK-LABEL: kernel add_then_maximum
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.atomic
tc.kernel add_then_maximum <tile, parameters = [z, t, v, n, m]> {
^bb0(%z: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  tile.bulk_store %z[%n] = %t kind add : !z, !T, si64
  %old = tc.atomic max relaxed %z[%m : si64] with %v : f32 in !z -> f32
  tc.return
}

// RULE 4: and not any(r.uses for r in op.results) =>
// CHECK-LABEL: kernel old_value_used
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.atomic
tc.kernel old_value_used <tile, parameters = [z, t, v, n, m]> {
^bb0(%z: !z, %t: !T, %v: f32, %n: si64, %m: si64):
  tile.bulk_store %z[%n] = %t kind add : !z, !T, si64
  %old = tc.atomic add relaxed %z[%m : si64] with %v : f32 in !z -> f32
  tc.print [#tc.word a, #tc.word b] %old : f32
  tc.return
}

// CHECK-LABEL: kernel side_by_side
// CHECK-NOT:   tile.drain
tc.kernel side_by_side <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %distance = tc.constant 64 : si64
  %next = tc.apply add %n, %distance : si64, si64 -> si64
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tile.bulk_store %z[%next] = %t : !z, !T, si64
  tc.return
}

// RULE 5 in apartness: width >= size + other_size => True
// RULE 5 in apartness: in_one_iteration and all => all
// CHECK-LABEL: kernel overlapping
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel overlapping <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %distance = tc.constant 63 : si64
  %next = tc.apply add %n, %distance : si64, si64 -> si64
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tile.bulk_store %z[%next] = %t : !z, !T, si64
  tc.return
}

// RULE 5 in apartness: terms == others and =>
// CHECK-LABEL: kernel unrelated_origins
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel unrelated_origins <tile, parameters = [z, t, n, m]> {
^bb0(%z: !z, %t: !T, %n: si64, %m: si64):
  %distance = tc.constant 64 : si64
  %next = tc.apply add %m, %distance : si64, si64 -> si64
  tile.bulk_store %z[%n] = %t : !z, !T, si64
  tile.bulk_store %z[%next] = %t : !z, !T, si64
  tc.return
}

// 2^63 - 1 and -2^63 are neighbours.
// RULE 5 in apartness: and width < _NO_WRAP =>
// CHECK-LABEL: kernel wraps_around
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel wraps_around <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %most = tc.constant 9223372036854775807 : si64
  %least = tc.constant -9223372036854775808 : si64
  %first = tc.apply add %n, %most : si64, si64 -> si64
  %second = tc.apply add %n, %least : si64, si64 -> si64
  tile.bulk_store %z[%first] = %t : !z, !T, si64
  tile.bulk_store %z[%second] = %t : !z, !T, si64
  tc.return
}

// CHECK-LABEL: kernel steps_past
// CHECK-NOT:   tile.drain
tc.kernel steps_past <tile, parameters = [z, t]> {
^bb0(%z: !z, %t: !T):
  %zero = tc.constant 0 : si64
  %step = tc.constant 64 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.bulk_store %z[%k] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// RULE 5 in apartness: factor * abs(constant_of(loop.step) or 1) >= span.width and =>
// CHECK-LABEL: kernel steps_too_little
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel steps_too_little <tile, parameters = [z, t]> {
^bb0(%z: !z, %t: !T):
  %zero = tc.constant 0 : si64
  %step = tc.constant 63 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.bulk_store %z[%k] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// RULE 5 in apartness: return span.is_split => return True
// RULE 5 in apartness: and all(any(self._parts(span, loop) for span in axes) for loop in loops) =>
// CHECK-LABEL: kernel stands_still
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel stands_still <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %zero = tc.constant 0 : si64
  %step = tc.constant 64 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.bulk_store %z[%n] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// The offset wraps around to where it began.
// RULE 5 in apartness: and factor * (high - low) < _NO_WRAP =>
// CHECK-LABEL: kernel comes_round
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel comes_round <tile, parameters = [z, t]> {
^bb0(%z: !z, %t: !T):
  %factor = tc.constant 1152921504606846976 : si64
  %zero = tc.constant 0 : si64
  %step = tc.constant 1 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply mul %k, %factor : si64, si64 -> si64
    tile.bulk_store %z[%at] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// RULE 5 in apartness: or moving != [(loop.counter,)] =>
// CHECK-LABEL: kernel any_factor
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel any_factor <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %zero = tc.constant 0 : si64
  %step = tc.constant 64 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply mul %k, %n : si64, si64 -> si64
    tile.bulk_store %z[%at] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// RULE 5 in apartness: if not isinstance(value.owner, ScalarOp): return False => if not isinstance(value.owner, ScalarOp): return value is not loop.counter
// CHECK-LABEL: kernel through_a_table
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel through_a_table <tile, parameters = [z, t, table]> {
^bb0(%z: !z, %t: !T, %table: !tc.array<tensor, si64, [N]>):
  %zero = tc.constant 0 : si64
  %step = tc.constant 64 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %back = tc.load %table[%k : si64] in !tc.array<tensor, si64, [N]> -> si64
    %at = tc.apply add %k, %back : si64, si64 -> si64
    tile.bulk_store %z[%at] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}

// RULE 5 in apartness: isinstance(op, tc.ForOp | tc.LoopOp) and => isinstance(op, tc.ForOp) and
// CHECK-LABEL: kernel while_loop
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.bulk_store
tc.kernel while_loop <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  tc.loop carry %n : si64 label again {
  ^bb1(%at: si64):
    tile.bulk_store %z[%at] = %t : !z, !T, si64
    tc.yield %at : si64
  }
  tc.return
}

// CHECK-LABEL: kernel longer_box
// CHECK:       tile.drain
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  %box = tile.load
tc.kernel longer_box <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %distance = tc.constant 64 : si64
  %next = tc.apply add %n, %distance : si64, si64 -> si64
  tile.bulk_store %z[%next] = %t : !z, !T, si64
  %box = tile.load %z[%n : si64] in !z -> !tile.tile<128xf32>
  tc.return
}

// CHECK-LABEL: kernel steps_from_anywhere
// CHECK-NOT:   tile.drain
tc.kernel steps_from_anywhere <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %zero = tc.constant 0 : si64
  %step = tc.constant 64 : si64
  %stop = tc.constant 4096 : si64
  tc.for %zero to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %base = tc.apply abs %n : si64 -> si64
    %at = tc.apply add %base, %k : si64, si64 -> si64
    tile.bulk_store %z[%at] = %t : !z, !T, si64
    tc.yield
  }
  tc.return
}
