// RUN: tilecc opt %s -p fetch-loads | filecheck %s

!x = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], aligned = true>
!out = !tc.array<disjoint, f16, [M, N], strides = [aligned, unit], aligned = true>
!floats = !tc.array<tensor, f32, [M, N], strides = [aligned, unit], aligned = true>
!table = !tc.array<tensor, si64, [N]>
!counts = !tc.array<disjoint, si64, [N]>
!T = !tile.tile<64x64xf16>
!Acc = !tile.tile<64x64xf32>
!Mask = !tile.tile<64x64xi1>
!six = !tc.array<tensor, f16, [1, 1, 1, 1, M, N], strides = [aligned, aligned, aligned, aligned, aligned, unit], aligned = true>
!Six = !tile.tile<1x1x1x1x64x64xf16>

// CHECK-LABEL: kernel by_tma
// CHECK:       %[[RING:.*]] = tile.allocate_ring tma {{.*}} swizzle = 128>
// CHECK-NEXT:  tc.load
// CHECK:       tc.for
// CHECK:       %[[SLOT:.*]] = tile.fetch %[[RING]], %x[%at, %n]
// CHECK-NEXT:  %b = tile.read %[[SLOT]]
tc.kernel by_tma <tile, parameters = [x, table, a, c, n], warps = 4> {
^bb0(%x: !x, %table: !table, %a: !T, %c: !Acc, %n: si64):
  %first = tc.load %table[%n : si64] in !table -> si64
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply add %first, %k : si64, si64 -> si64
    %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 1 in lookahead: and array_of(op.array).ownership == "tensor" =>
// CHECK-LABEL: kernel writable
// CHECK-NOT:   tile.fetch
tc.kernel writable <tile, parameters = [out, a, c, n], warps = 4> {
^bb0(%out: !out, %a: !T, %c: !Acc, %n: si64):
  %b = tile.load %out[%n, %n : si64, si64] in !out -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 1: vector_width(load) < run => False
// CHECK-LABEL: kernel unaligned
// CHECK-NOT:   tile.fetch
tc.kernel unaligned <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 4}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: self.conditions.append(term) => pass
// CHECK-LABEL: kernel masked
// CHECK:       tile.fetch {{.*}} mask %flag
tc.kernel masked <tile, parameters = [x, a, c, n, flag], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %flag: i1):
  %b = tile.load %x[%n, %n : si64, si64] mask %flag : i1 in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2: clipping.obstacle or producer => producer
// CHECK-LABEL: kernel six_axes
// CHECK-NOT:   tile.fetch
tc.kernel six_axes <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !six, %a: !T, %c: !Acc, %n: si64):
  %box = tile.load %x[%n, %n, %n, %n, %n, %n : si64, si64, si64, si64, si64, si64] in !six -> !Six {width = #tc.int 8}
  %b = tile.reshape %box : (!Six) -> !T
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2: or producer_obstacle(kernel, load, clipping.scalars) =>
// CHECK-LABEL: kernel placed_by_writable_memory
// CHECK-NOT:   tile.fetch
tc.kernel placed_by_writable_memory <tile, parameters = [x, counts, a, c, n], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64):
  %at = tc.load %counts[%n : si64] in !counts -> si64
  %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in lookahead: return isinstance(op, Structured | Exit) => return True
// CHECK-LABEL: kernel placed_by_a_tile
// CHECK-NOT:   tile.fetch
tc.kernel placed_by_a_tile <tile, parameters = [x, a, c, n, one], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %one: !tile.tile<1xsi64>):
  %at = tile.reshape %one : (!tile.tile<1xsi64>) -> si64
  %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in lookahead: , *([parent] if parent else []) =>
// CHECK-LABEL: kernel reached_by_writable_memory
// CHECK:       tile.allocate_ring cp_async
tc.kernel reached_by_writable_memory <tile, parameters = [x, counts, a, c, n], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64):
  %stop = tc.load %counts[%n : si64] in !counts -> si64
  tc.for %n to %stop step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2: or target.matrix_unit not in units =>
// CHECK-LABEL: kernel by_cp_async
// CHECK:       tc.constant 64
// CHECK-NEXT:  %[[RING:.*]] = tile.allocate_ring cp_async
// CHECK-NEXT:  tc.for
// CHECK:       tile.fetch %[[RING]], %x[%at, %n]
tc.kernel by_cp_async <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply add %k, %n : si64, si64 -> si64
    %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel masked_by_runs
// CHECK:       tile.allocate_ring cp_async
// CHECK:       tile.fetch {{.*}} mask %mask
tc.kernel masked_by_runs <tile, parameters = [x, a, c, n, mask], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %mask: !Mask):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 3: mask_width(load) < run => False
// CHECK-LABEL: kernel masked_within_a_run
// CHECK-NOT:   tile.fetch
tc.kernel masked_within_a_run <tile, parameters = [x, a, c, n, mask], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %mask: !Mask):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 4}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 3 in lookahead: any(map(may_exit, loop.body.block.ops)) => False
// CHECK-LABEL: kernel may_break
// CHECK-NOT:   tile.fetch
tc.kernel may_break <tile, parameters = [x, a, c, n, flag], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %flag: i1):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 label iterations {
  ^bb1(%k: si64):
    %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.if %flag : i1 { tc.break iterations } else { tc.yield }
    tc.yield
  }
  tc.return
}

// RULE 3: (why := lookahead_obstacle(load)) is None => True
// CHECK-LABEL: kernel in_branch
// CHECK-NOT:   tile.fetch
tc.kernel in_branch <tile, parameters = [x, a, c, n, flag], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %flag: i1):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.if %flag : i1 {
      %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
      %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
      tc.yield
    } else { tc.yield }
    tc.yield
  }
  tc.return
}

// RULE 3 in lookahead: iteration_slice(loop, load.operands) is None => False
// RULE 3 in lookahead: work += used_in(op) => pass
// CHECK-LABEL: kernel placed_by_a_load
// CHECK-NOT:   tile.fetch
tc.kernel placed_by_a_load <tile, parameters = [x, counts, a, c, n], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %page = tc.load %counts[%k : si64] in !counts -> si64
    %at = tc.apply add %page, %n : si64, si64 -> si64
    %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 3 in lookahead: work.append(updates[value]) => pass
// CHECK-LABEL: kernel placed_by_an_earlier_iteration
// CHECK-NOT:   tile.fetch
tc.kernel placed_by_an_earlier_iteration <tile, parameters = [x, counts, a, c, n], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64):
  %last = tc.for %n to %n step %n : si64, si64, si64 carry %n : si64 -> si64 {
  ^bb1(%k: si64, %at: si64):
    %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    %next = tc.load %counts[%k : si64] in !counts -> si64
    tc.yield %next : si64
  }
  tc.return
}

// CHECK-LABEL: kernel returns_at_once
// CHECK-NOT:   tile.fetch
tc.kernel returns_at_once <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %last = tc.for %n to %n step %n : si64, si64, si64 carry %n : si64 -> si64 {
  ^bb1(%k: si64, %at: si64):
    %b = tile.load %x[%at, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    tc.return
  }
  tc.return
}

// RULE 4: not pads_with_zero and (present => False and (present
// CHECK-LABEL: kernel padded
// CHECK:       %[[READ:.*]] = tile.read
// CHECK:       tc.apply select %{{.*}}, %[[READ]], %pad
tc.kernel padded <tile, parameters = [x, a, c, n, pad], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %pad: f16):
  %b = tile.load %x[%n, %n : si64, si64] pad %pad : f16 in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 4: str(constant_of(load.pad)) in ("0", "0.0") => constant_of(load.pad) == 0
// CHECK-LABEL: kernel padded_with_negative_zero
// CHECK:       %[[READ:.*]] = tile.read
// CHECK:       tc.apply select %{{.*}}, %[[READ]], %zero
tc.kernel padded_with_negative_zero <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %zero = tc.constant -0.0 : f16
  %b = tile.load %x[%n, %n : si64, si64] pad %zero : f16 in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 5: load not in steering and =>
// CHECK-LABEL: kernel steers_another
// CHECK:       %first = tile.load
// CHECK:       tile.fetch
tc.kernel steers_another <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %first = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %mask = tc.apply lt %first, %a : !T, !T -> !Mask
    %b = tile.load %x[%k, %n : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel rounds_to_tf32
// CHECK:       tile.allocate_ring tma slots 1 sharers 1 tf32 :
tc.kernel rounds_to_tf32 <tile, parameters = [floats, c, n, pad], warps = 4> {
^bb0(%floats: !floats, %c: !Acc, %n: si64, %pad: f32):
  %b = tile.load %floats[%n, %n : si64, si64] in !floats -> !Acc {width = #tc.int 4}
  %d = tile.mma %b, %c, %c precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

// RULE 6: all(_is_tf32_operand(*use) => any(_is_tf32_operand(*use)
// RULE 6: and position < 2 =>
// CHECK-LABEL: kernel also_taken_unrounded
// CHECK:       tile.allocate_ring tma slots 1 sharers 1 :
tc.kernel also_taken_unrounded <tile, parameters = [floats, c, n, pad], warps = 4> {
^bb0(%floats: !floats, %c: !Acc, %n: si64, %pad: f32):
  %b = tile.load %floats[%n, %n : si64, si64] in !floats -> !Acc {width = #tc.int 4}
  %d = tile.mma %b, %c, %c precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  %e = tile.mma %c, %c, %b precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

// RULE 6: and pads_with_zero and all => and all
// CHECK-LABEL: kernel padded_after_the_read
// CHECK:       tile.allocate_ring tma slots 1 sharers 1 :
tc.kernel padded_after_the_read <tile, parameters = [floats, c, n, pad], warps = 4> {
^bb0(%floats: !floats, %c: !Acc, %n: si64, %pad: f32):
  %b = tile.load %floats[%n, %n : si64, si64] pad %pad : f32 in !floats -> !Acc {width = #tc.int 4}
  %d = tile.mma %b, %c, %c precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

!Wide = !tile.tile<64x512xf16>
!WideAcc = !tile.tile<64x512xf32>

// CHECK-LABEL: kernel over_budget
// CHECK:       tile.fetch
// CHECK:       %second = tile.load
tc.kernel over_budget <tile, parameters = [x, a, c, n], arch = sm_80, warps = 4> {
^bb0(%x: !x, %a: !T, %c: !WideAcc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %first = tile.load %x[%n, %n : si64, si64] in !x -> !Wide {width = #tc.int 8}
    %second = tile.load %x[%n, %n : si64, si64] in !x -> !Wide {width = #tc.int 8}
    %d = tile.mma %a, %first, %c on mma_sync : (!T, !Wide, !WideAcc) -> !WideAcc
    %e = tile.mma %a, %second, %c on mma_sync : (!T, !Wide, !WideAcc) -> !WideAcc
    tc.yield
  }
  tc.return
}

!columns = !tc.array<tensor, f16, [M, N], strides = [unit, aligned], aligned = true>

// CHECK-LABEL: kernel by_columns
// CHECK:       tile.fetch {{.*}} -> !tile.buffer<64x64xf16, offsets = [128, 256,
tc.kernel by_columns <tile, parameters = [columns, a, c, n], warps = 4> {
^bb0(%columns: !columns, %a: !T, %c: !Acc, %n: si64):
  %b = tile.load %columns[%n, %n : si64, si64] in !columns -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

!I = !tile.tile<64x64xsi64>
!whole_runs = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], multiples = [1, 8], aligned = true>

// Any tile of a slice: one before its start is hidden, and the others stop at its end.
// RULE 2 in clipping: self.deciding.append(compared) => pass
// RULE 2 in clipping: self._interval(origin)[0] < 0 => False
// RULE 2 in clipping: 0), stops[axis]) => 0), 1 << 40)
// CHECK-LABEL: kernel tile_of_a_slice
// CHECK:       %[[FROM_START:.*]] = tc.apply ge %offset,
// CHECK:       %[[M:.*]] = tc.extent %x 0
// CHECK:       %[[STOP:.*]] = tc.apply min %{{.*}}, %[[M]]
// CHECK:       %[[IN_ARRAY:.*]] = tc.apply ge %at,
// CHECK-NEXT:  %[[BOTH:.*]] = tc.apply and %[[FROM_START]], %[[IN_ARRAY]]
// CHECK-NEXT:  tile.fetch {{.*}} mask %[[BOTH]] : i1 ragged [0] stops{{ ?}}(%[[STOP]])
tc.kernel tile_of_a_slice <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %size = tc.constant 64 : si64
  %offset = tc.apply mul %n, %size : si64, si64 -> si64
  %at = tc.apply add %start, %offset : si64, si64 -> si64
  %rows = tile.arange 0 : !I
  %places = tc.apply add %rows, %offset : !I, si64 -> !I
  %above = tc.apply ge %places, %zero : !I, si64 -> !Mask
  %below = tc.apply lt %places, %length : !I, si64 -> !Mask
  %mask = tc.apply and %above, %below : !Mask, !Mask -> !Mask
  %b = tile.load %x[%at, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: places[0] >= self._interval(compared.limit)[1] => True
// RULE 2 in clipping: min(self._multiple(compared.index), => min(size,
// CHECK-LABEL: kernel across_the_start
// CHECK-NOT:   tile.fetch
tc.kernel across_the_start <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %rows = tile.arange 0 : !I
  %places = tc.apply add %rows, %length : !I, si64 -> !I
  %mask = tc.apply ge %places, %zero : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: not all(map(self._starts_inside, self.ends)) => False
// CHECK-LABEL: kernel may_start_before_the_array
// CHECK-NOT:   tile.fetch
tc.kernel may_start_before_the_array <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %rows = tile.arange 0 : !I
  %mask = tc.apply lt %rows, %start : !I, si64 -> !Mask
  %b = tile.load %x[%length, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: and self._is_small(start) =>
// CHECK-LABEL: kernel end_may_wrap
// CHECK-NOT:   tile.fetch
tc.kernel end_may_wrap <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %rows = tile.arange 0 : !I
  %places = tc.apply add %rows, %n : !I, si64 -> !I
  %mask = tc.apply lt %places, %length : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in lookahead: *scalars, =>
// CHECK-LABEL: kernel end_from_writable_memory
// CHECK-NOT:   tile.fetch
tc.kernel end_from_writable_memory <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %count = tc.load %counts[%n : si64] in !counts -> si64
  %few = tc.constant 63 : si64
  %end = tc.apply and %count, %few : si64, si64 -> si64
  %rows = tile.arange 0 : !I
  %mask = tc.apply lt %rows, %end : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// A row may end at any multiple of 16 bytes.
// CHECK-LABEL: kernel columns
// CHECK:       tile.fetch {{.*}} ragged [1]
tc.kernel columns <tile, parameters = [x, counts, a, c, n, s, u], warps = 4, compact = true> {
^bb0(%x: !whole_runs, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %run = tc.constant 8 : si64
  %end = tc.apply mul %length, %run : si64, si64 -> si64
  %columns = tile.arange 1 : !I
  %mask = tc.apply lt %columns, %end : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !whole_runs -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: = extent_divides(array, fast, run) and => =
// CHECK-LABEL: kernel columns_of_any_number
// CHECK-NOT:   tile.fetch
tc.kernel columns_of_any_number <tile, parameters = [x, counts, a, c, n, s, u], warps = 4, compact = true> {
^bb0(%x: !x, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %run = tc.constant 8 : si64
  %end = tc.apply mul %length, %run : si64, si64 -> si64
  %columns = tile.arange 1 : !I
  %mask = tc.apply lt %columns, %end : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !x -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: self._multiple(end) >= run => True
// CHECK-LABEL: kernel columns_to_any_end
// CHECK-NOT:   tile.fetch
tc.kernel columns_to_any_end <tile, parameters = [x, counts, a, c, n, s, u], warps = 4, compact = true> {
^bb0(%x: !whole_runs, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %columns = tile.arange 1 : !I
  %mask = tc.apply lt %columns, %length : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !whole_runs -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2 in clipping: and not self.settings.compact => and False
// CHECK-LABEL: kernel columns_of_a_large_array
// CHECK-NOT:   tile.fetch
tc.kernel columns_of_a_large_array <tile, parameters = [x, counts, a, c, n, s, u], warps = 4> {
^bb0(%x: !whole_runs, %counts: !counts, %a: !T, %c: !Acc, %n: si64, %s: si32, %u: ui32):
  %zero = tc.constant 0 : si64
  %length = tc.cast %s : si32 -> si64
  %start = tc.cast %u : ui32 -> si64
  %run = tc.constant 8 : si64
  %end = tc.apply mul %length, %run : si64, si64 -> si64
  %columns = tile.arange 1 : !I
  %mask = tc.apply lt %columns, %end : !I, si64 -> !Mask
  %b = tile.load %x[%start, %zero : si64, si64] mask %mask : !Mask in !whole_runs -> !T {width = #tc.int 8, mask_width = #tc.int 16}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 1: kernel.span > 1 => False
// CHECK-LABEL: kernel in_a_cluster
// CHECK-NOT:   tile.fetch
tc.kernel in_a_cluster <tile, parameters = [x, n], warps = 4, stages = 3, span = 2> {
^bb0(%x: !x, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    tc.print [#tc.word a, #tc.word b] %b : !T
    tc.yield
  }
  tc.return
}

// RULE 2 in lookahead: return op.kind.data != "thread" => return True
// CHECK-LABEL: kernel placed_by_thread
// CHECK:       tile.allocate_ring cp_async
tc.kernel placed_by_thread <simt, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %t = tc.position thread 0
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%t, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2 in lookahead: or kernel.settings.cluster > 1 =>
// CHECK-LABEL: kernel in_a_cluster
// CHECK:       tile.allocate_ring cp_async
tc.kernel in_a_cluster <simt, parameters = [x, a, c, n], warps = 4, cluster = 2> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2 in lookahead: kernel.settings.cooperative or =>
// CHECK-LABEL: kernel cooperative
// CHECK:       tile.allocate_ring cp_async
tc.kernel cooperative <simt, parameters = [x, a, c, n], warps = 4, cooperative = true> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2 in dataflow: return any(left is None or left.is_ancestor(op) for op in later) => return False
// CHECK-LABEL: kernel threads_leave_before
// CHECK:       tile.allocate_ring cp_async
tc.kernel threads_leave_before <simt, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %t = tc.position thread 0
  %leaves = tc.apply lt %t, %n : si64, si64 -> i1
  tc.if %leaves : i1 { tc.return } else { tc.yield }
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// What threads do afterwards is nothing to the producer.
// CHECK-LABEL: kernel threads_leave_after
// CHECK:       tile.allocate_ring tma
tc.kernel threads_leave_after <simt, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %t = tc.position thread 0
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  %leaves = tc.apply lt %t, %n : si64, si64 -> i1
  tc.if %leaves : i1 { tc.return } else { tc.yield }
  tc.return
}

// CHECK-LABEL: kernel tma_for_mma_sync
// CHECK:       tile.allocate_ring tma
tc.kernel tma_for_mma_sync <tile, parameters = [x, a, c, n], arch = sm_120, warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2: not target.has_tma or =>
// CHECK-LABEL: kernel no_tma_on_ampere
// CHECK:       tile.allocate_ring cp_async
tc.kernel no_tma_on_ampere <tile, parameters = [x, a, c, n], arch = sm_80, warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2: or kernel.has_spare_warps: => :
// CHECK-LABEL: kernel spare_warps_are_in_the_way
// CHECK:       tile.allocate_ring cp_async
tc.kernel spare_warps_are_in_the_way <simt, parameters = [x, a, c, n], arch = sm_120, block = [160, 1, 1], declared_block = [160, 1, 1], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2 in pressure: return each <= => return 0 <=
// CHECK-LABEL: kernel no_registers_for_a_producer
// CHECK:       tile.allocate_ring cp_async
tc.kernel no_registers_for_a_producer <tile, parameters = [x, a, c, n], arch = sm_120, warps = 8> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %held = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<256x256xf16>
  %step = tc.constant 64 : si64
  tc.for %n to %n step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on mma_sync : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.print [#tc.word a, #tc.word b] %held : !tile.tile<256x256xf16>
  tc.return
}

// RULE 7: and Slice(kernel).add([load]).follows_strip() => and False
// CHECK-LABEL: kernel in_strips
// CHECK:       tile.allocate_ring tma slots 1 sharers 1 :
// CHECK-NEXT:  tile.allocate_ring tma slots 1 sharers 1 per_strip
tc.kernel in_strips <tile, parameters = [x, c, n], warps = 4, strips = 3> {
^bb0(%x: !x, %c: !Acc, %n: si64):
  %strip = tc.position strip 0
  %a = tile.load %x[%strip, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}
