// RUN: tilecc opt %s -p order-accesses | filecheck %s

!z = !tc.array<disjoint, si64, [N]>
!x = !tc.array<tensor, si64, [N]>
!sums = !tc.array<atomic, si64, [N]>
!T = !tile.tile<32xsi64, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
!Reversed = !tile.tile<32xsi64, registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
!Copied = !tile.tile<16xsi64, registers = [], lanes = [[1], [2], [4], [8], [0]], warps = []>
!Rows = !tile.tile<2x16xsi64, registers = [], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!Columns = !tile.tile<16x2xsi64, registers = [], lanes = [[0, 1], [1, 0], [2, 0], [4, 0], [8, 0]], warps = []>
!halves = !tc.array<disjoint, f16, [N], strides = [unit]>
!Runs = !tile.tile<256xf16, registers = [[1], [2], [4]], lanes = [[8], [16], [32], [64], [128]], warps = []>
!square = !tc.array<disjoint, si64, [N, N]>

// Reads alone, different arrays, one thread's own elements, and updates that commute.
// CHECK-LABEL: kernel needs_none
// CHECK-NOT:   simt.barrier
tc.kernel needs_none <tile, parameters = [y, z, sums, i]> {
^bb0(%y: !z, %z: !z, %sums: !sums, %i: si64):
  %zero = tc.constant 0 : si64
  %a = tc.load %y[%i : si64] in !z -> si64
  %b = tc.load %y[%i : si64] in !z -> si64
  %own = tile.load %z[%zero : si64] in !z -> !T
  tile.store %z[%zero : si64] = %own : !T in !z
  %c = tc.atomic add relaxed %sums[%own : !T] with %i : si64 in !sums -> !T
  %d = tc.atomic add relaxed %sums[%own : !T] with %i : si64 in !sums -> !T
  tc.return
}

// Every thread reads a scalar, and one writes it.
// RULE 1: earlier.writes or =>
// RULE 1: or later.writes =>
// RULE 2: and not isinstance(op, tc.LoadOp) =>
// CHECK-LABEL: kernel scalars
// CHECK:       tc.load
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.store
// CHECK-NEXT:  tc.store
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel scalars <tile, parameters = [z, i]> {
^bb0(%z: !z, %i: si64):
  %before = tc.load %z[%i : si64] in !z -> si64
  tc.store %z[%i : si64] = %i : si64 in !z
  tc.store %z[%i : si64] = %i : si64 in !z
  %after = tc.load %z[%i : si64] in !z -> si64
  tc.return
}

// RULE 2: is_scalar and =>
// RULE 2: earlier.owners is not None and =>
// CHECK-LABEL: kernel scatters
// CHECK:       simt.barrier
tc.kernel scatters <tile, parameters = [z, at]> {
^bb0(%z: !z, %at: !T):
  tc.store %z[%at : !T] = %at : !T in !z
  tc.store %z[%at : !T] = %at : !T in !z
  tc.return
}

// RULE 2: on_one_lattice and =>
// CHECK-LABEL: kernel shifted_box
// CHECK:       simt.barrier
tc.kernel shifted_box <tile, parameters = [z, t]> {
^bb0(%z: !z, %t: !T):
  %zero = tc.constant 0 : si64
  %half = tc.constant 16 : si64
  tile.store %z[%zero : si64] = %t : !T in !z
  tile.store %z[%half : si64] = %t : !T in !z
  tc.return
}

// RULE 2: = shape, layout.threads, => = shape,
// CHECK-LABEL: kernel other_layout
// CHECK:       simt.barrier
tc.kernel other_layout <tile, parameters = [z, t, u]> {
^bb0(%z: !z, %t: !T, %u: !Reversed):
  %zero = tc.constant 0 : si64
  tile.store %z[%zero : si64] = %t : !T in !z
  tile.store %z[%zero : si64] = %u : !Reversed in !z
  tc.return
}

// RULE 2: = shape, layout.threads, => = layout.threads,
// CHECK-LABEL: kernel other_shape
// CHECK:       simt.barrier
tc.kernel other_shape <tile, parameters = [z, t, u]> {
^bb0(%z: !square, %t: !Rows, %u: !Columns):
  %zero = tc.constant 0 : si64
  tile.store %z[%zero, %zero : si64, si64] = %t : !Rows in !square
  tile.store %z[%zero, %zero : si64, si64] = %u : !Columns in !square
  tc.return
}

// RULE 2: , is_realigned(op, layout) =>
// CHECK-LABEL: kernel realigned_store
// CHECK:       tile.store
// CHECK-NEXT:  tile.store
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.load
tc.kernel realigned_store <tile, parameters = [z, t]> {
^bb0(%z: !halves, %t: !Runs):
  %zero = tc.constant 0 : si64
  tile.store %z[%zero : si64] = %t : !Runs in !halves
  tile.store %z[%zero : si64] = %t : !Runs in !halves
  %u = tile.load %z[%zero : si64] in !halves -> !Runs
  tc.return
}

// RULE 2: and has_one_reader =>
// CHECK-LABEL: kernel read_by_two
// CHECK:       simt.barrier
tc.kernel read_by_two <tile, parameters = [z]> {
^bb0(%z: !z):
  %zero = tc.constant 0 : si64
  %t = tile.load %z[%zero : si64] in !z -> !Copied
  tile.store %z[%zero : si64] = %t : !Copied in !z
  tc.return
}

// RULE 1: isinstance(op, staging.BulkStoreOp) => False
// CHECK-LABEL: kernel bulk_store
// CHECK:       simt.barrier
tc.kernel bulk_store <tile, parameters = [z]> {
^bb0(%z: !z):
  %zero = tc.constant 0 : si64
  %t = tile.load %z[%zero : si64] in !z -> !T
  tile.bulk_store %z[%zero] = %t : !z, !T, si64
  tc.return
}

// RULE 3: op.kind.data in _COMMUTATIVE and =>
// RULE 1: ("write", "atomic write") => ("write",)
// CHECK-LABEL: kernel exchanges
// CHECK:       simt.barrier
tc.kernel exchanges <tile, parameters = [sums, at]> {
^bb0(%sums: !sums, %at: !T):
  %a = tc.atomic exchange relaxed %sums[%at : !T] with %at : !T in !sums -> !T
  %b = tc.atomic exchange relaxed %sums[%at : !T] with %at : !T in !sums -> !T
  tc.return
}

// RULE 3: earlier.owners == later.owners => type(earlier.owners) is type(later.owners)
// CHECK-LABEL: kernel two_kinds
// CHECK:       simt.barrier
tc.kernel two_kinds <tile, parameters = [sums, at]> {
^bb0(%sums: !sums, %at: !T):
  %a = tc.atomic add relaxed %sums[%at : !T] with %at : !T in !sums -> !T
  %b = tc.atomic max relaxed %sums[%at : !T] with %at : !T in !sums -> !T
  tc.return
}

// RULE 3: and not op.result.uses =>
// CHECK-LABEL: kernel old_value_used
// CHECK:       simt.barrier
tc.kernel old_value_used <tile, parameters = [sums, at]> {
^bb0(%sums: !sums, %at: !T):
  %a = tc.atomic add relaxed %sums[%at : !T] with %at : !T in !sums -> !T
  %b = tc.atomic add relaxed %sums[%at : !T] with %a : !T in !sums -> !T
  tc.return
}

// RULE 4: isinstance(op, tc.FenceOp) => False
// RULE 4: or None in (earlier.array, later.array) =>
// CHECK-LABEL: kernel fence
// CHECK:       tc.store
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.fence
// CHECK-NEXT:  tc.load %x
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.load %z
tc.kernel fence <tile, parameters = [x, y, z, at]> {
^bb0(%x: !x, %y: !z, %z: !z, %at: !T):
  tc.store %y[%at : !T] = %at : !T in !z
  tc.fence
  %fixed = tc.load %x[%at : !T] in !x -> !T
  %t = tc.load %z[%at : !T] in !z -> !T
  tc.return
}

// RULE 4: op.order.data != "relaxed" => False
// CHECK-LABEL: kernel release
// CHECK:       simt.barrier
tc.kernel release <tile, parameters = [z, sums, at, i]> {
^bb0(%z: !z, %sums: !sums, %at: !T, %i: si64):
  tc.store %z[%at : !T] = %at : !T in !z
  %old = tc.atomic add release %sums[%i : si64] with %i : si64 in !sums -> si64
  tc.return
}

// RULE 5 in hazards: if after <= pending: => if True:
// CHECK-LABEL: kernel next_iteration
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.store
tc.kernel next_iteration <tile, parameters = [z, at, n]> {
^bb0(%z: !z, %at: !T, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.store %z[%at : !T] = %at : !T in !z
    tc.yield
  }
  tc.return
}

// RULE 5 in hazards: | self._exits.get((op, tc.ContinueOp), frozenset()) =>
// CHECK-LABEL: kernel by_continue
// CHECK:       tc.loop
// CHECK-NEXT:  simt.barrier
tc.kernel by_continue <tile, parameters = [z, at]> {
^bb0(%z: !z, %at: !T):
  tc.loop label again {
    tc.store %z[%at : !T] = %at : !T in !z
    tc.continue again
  }
  tc.return
}

// Only the first of the two breaks leaves a store pending.
// RULE 5 in hazards: pending |= self._exits.get((op, tc.BreakOp), frozenset()) => pass
// RULE 5 in hazards: pending | self._exits.get(key, frozenset()) => pending
// CHECK-LABEL: kernel by_break
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel by_break <tile, parameters = [z, at, flag]> {
^bb0(%z: !z, %at: !T, %flag: i1):
  tc.scope label done {
    tc.if %flag : i1 {
      tc.store %z[%at : !T] = %at : !T in !z
      tc.break done
    } else { tc.yield }
    tc.break done
  }
  %t = tc.load %z[%at : !T] in !z -> !T
  tc.return
}

// RULE 5 in hazards: for region in op.regions => for region in op.regions[:1]
// CHECK-LABEL: kernel either_arm
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel either_arm <tile, parameters = [z, at, flag]> {
^bb0(%z: !z, %at: !T, %flag: i1):
  tc.if %flag : i1 { tc.yield } else {
    tc.store %z[%at : !T] = %at : !T in !z
    tc.yield
  }
  %t = tc.load %z[%at : !T] in !z -> !T
  tc.return
}

// The loop's barrier may never run.
// RULE 5 in hazards: if after <= pending: return pending => if after <= pending: return after
// CHECK-LABEL: kernel no_iteration
// CHECK:       tc.yield
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel no_iteration <tile, parameters = [z, at, n]> {
^bb0(%z: !z, %at: !T, %n: si64):
  tc.store %z[%at : !T] = %at : !T in !z
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    simt.barrier
    tc.yield
  }
  %t = tc.load %z[%at : !T] in !z -> !T
  tc.return
}

// RULE 5 in hazards: isinstance(op, tc.LabelledExit) => False
// CHECK-LABEL: kernel break_skips_a_barrier
// CHECK:       simt.barrier
// CHECK-NEXT:  tc.yield
// CHECK-NEXT:  }
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tc.load
tc.kernel break_skips_a_barrier <tile, parameters = [z, at, flag]> {
^bb0(%z: !z, %at: !T, %flag: i1):
  tc.scope label done {
    tc.if %flag : i1 {
      tc.store %z[%at : !T] = %at : !T in !z
      tc.break done
    } else { tc.yield }
    simt.barrier
    tc.yield
  }
  %t = tc.load %z[%at : !T] in !z -> !T
  tc.return
}

// CHECK-LABEL: kernel has_a_barrier
// CHECK:       simt.barrier
// CHECK-NOT:   simt.barrier
tc.kernel has_a_barrier <tile, parameters = [z, at]> {
^bb0(%z: !z, %at: !T):
  tc.store %z[%at : !T] = %at : !T in !z
  simt.barrier
  tc.store %z[%at : !T] = %at : !T in !z
  tc.return
}

// RULE 1: choice.candidates[0] if array => array if array
// CHECK-LABEL: kernel copies_of_a_choice
// CHECK:       tile.store
// CHECK:       simt.barrier
// CHECK-NEXT:  tile.load
tc.kernel copies_of_a_choice <tile, parameters = [y, z, t, i, j], warps = 1> {
^bb0(%y: !z, %z: !z, %t: !T, %i: si64, %j: si64):
  %first = tc.choose %i from %y, %z : (si64, !z, !z) -> !z
  tile.store %first[%i : si64] = %t : !T in !z
  %second = tc.choose %j from %y, %z : (si64, !z, !z) -> !z
  %u = tile.load %second[%j : si64] in !z -> !Reversed
  tc.return
}

// CHECK-LABEL: kernel parts
// CHECK-NOT:   simt.barrier
tc.kernel parts <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %i = tc.apply mul %n, %n : si64, si64 -> si64
  %offset = tc.constant 32 : si64
  %at = tc.apply add %i, %offset : si64, si64 -> si64
  tile.store %z[%i : si64] = %t : !T in !z
  tile.store %z[%at : si64] = %t : !T in !z
  tc.return
}

// RULE 6 in apartness: width >= size + other_size => width >= size + other_size - 1
// CHECK-LABEL: kernel overlapping_parts
// CHECK:       simt.barrier
tc.kernel overlapping_parts <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %i = tc.apply mul %n, %n : si64, si64 -> si64
  %offset = tc.constant 31 : si64
  %at = tc.apply add %i, %offset : si64, si64 -> si64
  tile.store %z[%i : si64] = %t : !T in !z
  tile.store %z[%at : si64] = %t : !T in !z
  tc.return
}

// RULE 6 in apartness: - min(start, other_start) => - min(start, other_start - 1)
// CHECK-LABEL: kernel overlapping_before
// CHECK:       simt.barrier
tc.kernel overlapping_before <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %i = tc.apply mul %n, %n : si64, si64 -> si64
  %offset = tc.constant -31 : si64
  %at = tc.apply add %i, %offset : si64, si64 -> si64
  tile.store %z[%i : si64] = %t : !T in !z
  tile.store %z[%at : si64] = %t : !T in !z
  tc.return
}

// RULE 6 in apartness: terms == others and =>
// CHECK-LABEL: kernel other_base
// CHECK:       simt.barrier
tc.kernel other_base <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %i = tc.apply mul %n, %n : si64, si64 -> si64
  %offset = tc.constant 32 : si64
  %at = tc.apply add %n, %offset : si64, si64 -> si64
  tile.store %z[%i : si64] = %t : !T in !z
  tile.store %z[%at : si64] = %t : !T in !z
  tc.return
}

// CHECK-LABEL: kernel wraps_around
// CHECK:       simt.barrier
tc.kernel wraps_around <tile, parameters = [z, t, n]> {
^bb0(%z: !z, %t: !T, %n: si64):
  %i = tc.apply mul %n, %n : si64, si64 -> si64
  %offset = tc.constant 9223372036854775807 : si64
  %at = tc.apply add %i, %offset : si64, si64 -> si64
  %far = tc.apply add %at, %offset : si64, si64 -> si64
  tile.store %z[%i : si64] = %t : !T in !z
  tile.store %z[%far : si64] = %t : !T in !z
  tc.return
}

// The next iteration's first box may be this one's second.
// RULE 6 in apartness: and all(any(self._parts(span, loop) for span in axes) for loop in loops) =>
// CHECK-LABEL: kernel moving_base
// CHECK:       tile.load
// CHECK-NEXT:  simt.barrier
tc.kernel moving_base <tile, parameters = [z, n]> {
^bb0(%z: !z, %n: si64):
  %offset = tc.constant 32 : si64
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %i = tc.apply mul %k, %n : si64, si64 -> si64
    %at = tc.apply add %i, %offset : si64, si64 -> si64
    simt.barrier
    %t = tile.load %z[%i : si64] in !z -> !T
    tile.store %z[%at : si64] = %t : !T in !z
    tc.yield
  }
  tc.return
}

// RULE 7: if is_per_thread(op, kernel): => if False:
// RULE 2: or kernel.has_spare_warps =>
// RULE 1: return allocation.result => pass
// CHECK-LABEL: kernel threads
// CHECK:       tc.store
// CHECK-NEXT:  tc.load
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.store %z
// CHECK-NEXT:  tile.store %s
// CHECK-NEXT:  simt.peer
// CHECK-NEXT:  simt.barrier
tc.kernel threads <simt, parameters = [z, i], declared_block = [96, 1, 1], warps = 1> {
^bb0(%z: !z, %i: si64):
  %zero = tc.constant 0 : si64
  %s = simt.alloc s align 16 : !tc.array<shared, si64, [64]>
  tc.store %z[%i : si64] = %i : si64 in !z
  %a = tc.load %z[%i : si64] in !z -> si64
  %own = tile.load %z[%zero : si64] in !z -> !T
  tile.store %z[%zero : si64] = %own : !T in !z
  tile.store %s[%i : si64] = %own : !T in !tc.array<shared, si64, [64]>
  %peer = simt.peer %s of %i : (!tc.array<shared, si64, [64]>, si64) -> !tc.array<peer, si64, [64]>
  %b = tile.load %peer[%i : si64] in !tc.array<peer, si64, [64]> -> !T
  tc.return
}
