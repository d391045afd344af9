// RUN: tilecc opt %s -p place-boxes | filecheck %s

!z = !tc.array<partition, f32, [M, N], piece = [64, 64], strides = [aligned, unit], multiples = [64, 8], aligned = true>
!x = !tc.array<tensor, f32, [M, N], strides = [aligned, unit], multiples = [64, 8], aligned = true>
!fixed = !tc.array<tensor, f32, [128, 128]>
!T = !tile.tile<64x64xf32>

// RULE 1: _add_origin(op, moving) => pass
// RULE 1: op.indices_at => len(op.operands) - len(op.indices)
// CHECK-LABEL: kernel origin
// CHECK-NOT:   tc.require
// CHECK-NOT:   tc.unsafe
// CHECK:       %[[I:.*]] = tc.position block 0
// CHECK:       %[[ROW:.*]] = tc.apply mul %[[I]]
// CHECK:       %[[J:.*]] = tc.position block 1
// CHECK:       %[[COLUMN:.*]] = tc.apply mul %[[J]]
// CHECK:       tile.store %z[%[[ROW]], %[[COLUMN]] {{.*}} mask %flag {{.*}} {inside = #tc<ints [0]>, width = #tc<int 4>
tc.kernel origin <tile, parameters = [z, t, flag], grid_rank = 2> {
^bb0(%z: !z, %t: !T, %flag: i1):
  tc.require %flag flag : i1
  tc.unsafe trusted
  %zero = tc.constant 0 : si64
  tile.store %z[%zero, %zero : si64, si64] = %t : !T mask %flag : i1 in !z
  tc.return
}

// Each of the first three axes has one piece. Axis 3 has two, and axis 4 any number.
// RULE 2: and op.axis.data not in moving =>
// RULE 2: int(op.kind.data == "blocks") => 0
// RULE 2 in grid: and dim <= piece =>
// CHECK-LABEL: kernel single_pieces
// CHECK:       %[[ZERO:.*]] = tc.constant 0
// CHECK:       %[[ONE:.*]] = tc.constant 1
// CHECK:       %[[WHOLE:.*]] = tc.constant 0
// CHECK:       %[[TWO:.*]] = tc.position block 3
// CHECK-NEXT:  %[[MANY:.*]] = tc.position block 4
// CHECK-NEXT:  tc.print {{.*}} %[[ZERO]], %[[ONE]], %[[WHOLE]], %[[TWO]], %[[MANY]]
tc.kernel single_pieces <tile, parameters = [z], grid_rank = 5> {
^bb0(%z: !tc.array<partition, f32, [64, K, L, 65, M], piece = [64, none, 64, 64, 64], whole_axes = [2]>):
  %a = tc.position block 0
  %b = tc.position blocks 1
  %c = tc.position block 2
  %d = tc.position block 3
  %e = tc.position block 4
  tc.print [#tc.word a, #tc.word b, #tc.word c, #tc.word d, #tc.word e, #tc.word f] %a, %b, %c, %d, %e : si64, si64, si64, si64, si64
  tc.return
}

// RULE 2 in grid: if not arrays: return list(axes) => if not arrays: return []
// CHECK-LABEL: kernel no_partition
// CHECK-NOT:   tc.constant
tc.kernel no_partition <tile> {
  %i = tc.position block 0
  tc.print [#tc.word a, #tc.word b] %i : si64
  tc.return
}

// RULE 3: contains((0, extent => contains((-1, extent
// RULE 3: extent.interval[0] - size => extent.interval[0]
// CHECK-LABEL: kernel constant_start
// CHECK:       %fits = {{.*}}inside = #tc<ints [0, 1]>
// CHECK-NEXT:  %leaves = {{.*}}inside = #tc<ints []>
// CHECK-NEXT:  %unknown = {{.*}}inside = #tc<ints []>
tc.kernel constant_start <tile, parameters = [fixed, x]> {
^bb0(%fixed: !fixed, %x: !x):
  %before = tc.constant -1 : si64
  %first = tc.constant 0 : si64
  %last = tc.constant 64 : si64
  %after = tc.constant 65 : si64
  %fits = tile.load %fixed[%first, %last : si64, si64] in !fixed -> !T
  %leaves = tile.load %fixed[%before, %after : si64, si64] in !fixed -> !T
  %unknown = tile.load %x[%first, %first : si64, si64] in !x -> !T
  tc.return
}

// Only the first box is a piece of `z` along axis 0, and along axis 1 the last piece may be ragged.
// RULE 3: and extent.pattern.multiple >= size =>
// RULE 3: or block.kind.data != "block" =>
// RULE 3: or scale != size =>
// RULE 3: and block.function.name == "mul" =>
// RULE 3: (other.dims[along], other.piece[along]) == (dim, size) => other.piece[along] == size
// RULE 3: (other.dims[along], other.piece[along]) == (dim, size) => other.dims[along] == dim
// CHECK-LABEL: kernel pieces
// CHECK:       %piece = {{.*}}inside = #tc<ints [0]>
// CHECK-NOT:   inside = #tc<ints [0
tc.kernel pieces <tile, parameters = [z, x, y], grid_rank = 2> {
^bb0(%z: !z, %x: !x, %y: !tc.array<tensor, f32, [K, N], multiples = [64, 8]>):
  %side = tc.constant 64 : si64
  %half = tc.constant 32 : si64
  %i = tc.position block 0
  %j = tc.position block 1
  %count = tc.position blocks 0
  %row = tc.apply mul %i, %side : si64, si64 -> si64
  %column = tc.apply mul %j, %side : si64, si64 -> si64
  %end = tc.apply mul %count, %side : si64, si64 -> si64
  %near = tc.apply mul %i, %half : si64, si64 -> si64
  %sum = tc.apply add %i, %side : si64, si64 -> si64
  %piece = tile.load %x[%row, %column : si64, si64] in !x -> !T
  %past_the_end = tile.load %x[%end, %column : si64, si64] in !x -> !T
  %other_scale = tile.load %x[%near, %column : si64, si64] in !x -> !T
  %no_product = tile.load %x[%sum, %column : si64, si64] in !x -> !T
  %other_size = tile.load %x[%near, %column : si64, si64] in !x -> !tile.tile<32x64xf32>
  %other_extent = tile.load %y[%row, %column : si64, si64] in !tc.array<tensor, f32, [K, N], multiples = [64, 8]> -> !T
  tc.return
}

// Two extents without a symbol need not be equal.
// RULE 3: dim is not None and =>
// CHECK-LABEL: kernel unnamed_extent
// CHECK:       inside = #tc<ints []>
tc.kernel unnamed_extent <tile, parameters = [z, x]> {
^bb0(%z: !tc.array<partition, f32, [none], piece = [64]>, %x: !tc.array<tensor, f32, [none], multiples = [64]>):
  %side = tc.constant 64 : si64
  %i = tc.position block 0
  %at = tc.apply mul %i, %side : si64, si64 -> si64
  %t = tile.load %x[%at : si64] in !tc.array<tensor, f32, [none], multiples = [64]> -> !tile.tile<64xf32>
  tc.return
}

!loose = !tc.array<tensor, f32, [M, N], strides = [aligned, unit]>
!spaced = !tc.array<tensor, f32, [M, N], strides = [aligned, aligned], aligned = true>
!odd_rows = !tc.array<tensor, f32, [M, N], strides = [any, unit], aligned = true>

// RULE 4 in runs: not array.facts.aligned or =>
// RULE 4 in runs: or self._unit is None or (is_box and self._unit != self.axis) =>
// RULE 4 in runs: is_aligned and =>
// RULE 4 in runs: index.multiple >= width => True
// RULE 4 in runs: self._bits[: log2(VECTOR_BYTES // self._array.dtype.itemsize)] => self._bits
// CHECK-LABEL: kernel widths
// CHECK:       %whole = {{.*}} width = #tc<int 4>
// CHECK-NEXT:  %unaligned = {{.*}} width = #tc<int 1>
// CHECK-NEXT:  %strided = {{.*}} width = #tc<int 1>
// CHECK-NEXT:  %odd_pitch = {{.*}} width = #tc<int 1>
// CHECK-NEXT:  %shifted = {{.*}} width = #tc<int 2>
// CHECK-NEXT:  %narrow = {{.*}} width = #tc<int 2>
tc.kernel widths <tile, parameters = [x, loose, spaced, odd_rows]> {
^bb0(%x: !x, %loose: !loose, %spaced: !spaced, %odd_rows: !odd_rows):
  %zero = tc.constant 0 : si64
  %two = tc.constant 2 : si64
  %whole = tile.load %x[%two, %zero : si64, si64] in !x -> !T
  %unaligned = tile.load %loose[%zero, %zero : si64, si64] in !loose -> !T
  %strided = tile.load %spaced[%zero, %zero : si64, si64] in !spaced -> !T
  %odd_pitch = tile.load %odd_rows[%zero, %zero : si64, si64] in !odd_rows -> !T
  %shifted = tile.load %x[%zero, %two : si64, si64] in !x -> !T
  %narrow = tile.load %x[%zero, %zero : si64, si64] in !x -> !tile.tile<64x2xf32>
  tc.return
}

// RULE 1: and axis in moving: => :
// CHECK-LABEL: kernel no_origin
// CHECK-NOT:   tc.position
tc.kernel no_origin <tile, parameters = [z, i], grid_rank = 2> {
^bb0(%z: !tc.array<partition, f32, [64, N], piece = [64, none]>, %i: si64):
  %v = tc.load %z[%i, %i : si64, si64] in !tc.array<partition, f32, [64, N], piece = [64, none]> -> f32
  tc.return
}

!v = !tc.array<tensor, f32, [N], strides = [unit], aligned = true>
!table = !tc.array<tensor, si64, [N]>
!counts = !tc.array<disjoint, si64, [N]>
!I = !tile.tile<16xsi64>
!F = !tile.tile<16xf32>
!Mask = !tile.tile<16xi1>

// RULE 4 in patterns: counts and min => min
// RULE 4 in patterns: min(first.modulus, lowest_bit(first.residue)) => first.modulus
// RULE 4 in patterns: min(first.modulus, lowest_bit(first.residue)) => lowest_bit(first.residue)
// RULE 4 in patterns: _scaled(b.pattern, -1) => b.pattern
// RULE 4 in patterns: step and step * factor => step
// RULE 4 in patterns: a, b = _flat(left.pattern, right.pattern) => a, b = left.pattern, right.pattern._replace(modulus=4)
// CHECK-LABEL: kernel gathers
// CHECK:       %at_lanes = {{.*}} -> {{.*}}> {width = #tc<int 4>
// CHECK:       %at_anywhere = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_shifted = {{.*}} -> {{.*}}> {width = #tc<int 2>
// CHECK:       %at_spaced = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_falling = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_mixed = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_scaled = {{.*}} -> {{.*}}> {width = #tc<int 1>
tc.kernel gathers <tile, parameters = [v, n, any]> {
^bb0(%v: !v, %n: si64, %any: !I):
  %lanes = tile.arange 0 : !I
  %at_lanes = tc.load %v[%lanes : !I] in !v -> !F
  %anywhere = tc.apply add %lanes, %n : !I, si64 -> !I
  %at_anywhere = tc.load %v[%anywhere : !I] in !v -> !F
  %c2 = tc.constant 2 : si64
  %shifted = tc.apply add %lanes, %c2 : !I, si64 -> !I
  %at_shifted = tc.load %v[%shifted : !I] in !v -> !F
  %c4 = tc.constant 4 : si64
  %spaced = tc.apply mul %lanes, %c4 : !I, si64 -> !I
  %at_spaced = tc.load %v[%spaced : !I] in !v -> !F
  %c16 = tc.constant 16 : si64
  %falling = tc.apply sub %c16, %lanes : si64, !I -> !I
  %at_falling = tc.load %v[%falling : !I] in !v -> !F
  %mixed = tc.apply add %lanes, %any : !I, !I -> !I
  %at_mixed = tc.load %v[%mixed : !I] in !v -> !F
  %scaled = tc.apply mul %lanes, %n : !I, si64 -> !I
  %at_scaled = tc.load %v[%scaled : !I] in !v -> !F
  tc.return
}

// RULE 4 in patterns: lowest_bit((other.constant or 0) + 1) => 16
// RULE 4 in patterns: join(*_flat(a.pattern, b.pattern)) => a.pattern
// RULE 4 in patterns: both.with_steps(_under(both.steps, condition.pattern)) => both
// CHECK-LABEL: kernel nonlinear_gathers
// CHECK:       %at_by_eight = {{.*}} -> {{.*}}> {width = #tc<int 4>
// CHECK:       %at_by_six = {{.*}} -> {{.*}}> {width = #tc<int 2>
// CHECK:       %at_by_any = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_low_bits = {{.*}} -> {{.*}}> {width = #tc<int 2>
// CHECK:       %at_flipped = {{.*}} -> {{.*}}> {width = #tc<int 2>
// CHECK:       %at_halved = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_clamped = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_chosen = {{.*}} -> {{.*}}> {width = #tc<int 1>
tc.kernel nonlinear_gathers <tile, parameters = [v, n, some]> {
^bb0(%v: !v, %n: si64, %some: !Mask):
  %lanes = tile.arange 0 : !I
  %c8 = tc.constant 8 : si64
  %by_eight = tc.apply mod %lanes, %c8 : !I, si64 -> !I
  %at_by_eight = tc.load %v[%by_eight : !I] in !v -> !F
  %c6 = tc.constant 6 : si64
  %by_six = tc.apply mod %lanes, %c6 : !I, si64 -> !I
  %at_by_six = tc.load %v[%by_six : !I] in !v -> !F
  %by_any = tc.apply mod %lanes, %n : !I, si64 -> !I
  %at_by_any = tc.load %v[%by_any : !I] in !v -> !F
  %c5 = tc.constant 5 : si64
  %low_bits = tc.apply and %lanes, %c5 : !I, si64 -> !I
  %at_low_bits = tc.load %v[%low_bits : !I] in !v -> !F
  %c2 = tc.constant 2 : si64
  %flipped = tc.apply xor %lanes, %c2 : !I, si64 -> !I
  %at_flipped = tc.load %v[%flipped : !I] in !v -> !F
  %halved = tc.apply floordiv %lanes, %c2 : !I, si64 -> !I
  %at_halved = tc.load %v[%halved : !I] in !v -> !F
  %clamped = tc.apply min %lanes, %c6 : !I, si64 -> !I
  %at_clamped = tc.load %v[%clamped : !I] in !v -> !F
  %c4 = tc.constant 4 : si64
  %later = tc.apply add %lanes, %c4 : !I, si64 -> !I
  %chosen = tc.apply select %some, %lanes, %later : !Mask, !I, !I -> !I
  %at_chosen = tc.load %v[%chosen : !I] in !v -> !F
  tc.return
}

// The third sum wraps around.
// RULE 4 in patterns: to.bits > source.bits and => False and
// CHECK-LABEL: kernel wraps_in_a_byte
// CHECK:       %at_wrapped = {{.*}} -> {{.*}}> {width = #tc<int 2>
tc.kernel wraps_in_a_byte <tile, parameters = [v]> {
^bb0(%v: !v):
  %lanes = tile.arange 0 : !I
  %bytes = tc.cast %lanes : !I -> !tile.tile<16xsi8>
  %start = tc.constant 126 : si8
  %sums = tc.apply add %bytes, %start : !tile.tile<16xsi8>, si8 -> !tile.tile<16xsi8>
  %wide = tc.cast %sums : !tile.tile<16xsi8> -> !I
  %c2 = tc.constant 2 : si64
  %wrapped = tc.apply add %wide, %c2 : !I, si64 -> !I
  %at_wrapped = tc.load %v[%wrapped : !I] in !v -> !F
  tc.return
}

// RULE 4 in fixpoint: (*steps[:top], None, *steps[top:]) => (*steps[:top], 1 << top, *steps[top:])
// RULE 4 in fixpoint: return pattern.along(())._replace(steps=(None,) * bits) => return pattern._replace(steps=pattern.steps[:bits])
// CHECK-LABEL: kernel rearranged
// CHECK:       %joined = {{.*}}> {width = #tc<int 2>
// CHECK:       %at_sorted = {{.*}} -> {{.*}}> {width = #tc<int 1>
// CHECK:       %at_sliced = {{.*}} -> {{.*}}> {width = #tc<int 1>
tc.kernel rearranged <tile, parameters = [v]> {
^bb0(%v: !v):
  %lanes = tile.arange 0 : !I
  %sorted = tile.sort %lanes axis 0 : (!I) -> !I
  %long = tile.arange 0 : !tile.tile<32xsi64>
  %sliced = tile.slice %long axis 0 start 1 step 1 : (!tile.tile<32xsi64>) -> !I
  %pair = tile.arange 0 : !tile.tile<2xsi64>
  %four = tile.cat %pair, %pair axis 0 : (!tile.tile<2xsi64>, !tile.tile<2xsi64>) -> !tile.tile<4xsi64>
  %joined = tc.load %v[%four : !tile.tile<4xsi64>] in !v -> !tile.tile<4xf32>
  %at_sorted = tc.load %v[%sorted : !I] in !v -> !F
  %at_sliced = tc.load %v[%sliced : !I] in !v -> !F
  tc.return
}

// RULE 4 in patterns: , lowest_bit(a.residue - b.residue) =>
// CHECK-LABEL: kernel carried
// CHECK:       %at_moving = {{.*}} -> {{.*}}> {width = #tc<int 2>
tc.kernel carried <tile, parameters = [v, n]> {
^bb0(%v: !v, %n: si64):
  %lanes = tile.arange 0 : !I
  %last = tc.for %n to %n step %n : si64, si64, si64 carry %lanes : !I -> !I {
  ^bb1(%k: si64, %moving: !I):
    %at_moving = tc.load %v[%moving : !I] in !v -> !F
    %c2 = tc.constant 2 : si64
    %next = tc.apply add %moving, %c2 : !I, si64 -> !I
    tc.yield %next : !I
  }
  tc.return
}

// A multiple of 6 is even, and no more.
// RULE 4 in fixpoint: min(pattern.modulus, shared) => pattern.modulus
// CHECK-LABEL: kernel required
// CHECK:       %at_even = {{.*}} -> {{.*}}> {width = #tc<int 2>
tc.kernel required <tile, parameters = [v, n]> {
^bb0(%v: !v, %n: si64):
  %lanes = tile.arange 0 : !I
  %c6 = tc.constant 6 : si64
  %rest = tc.apply mod %n, %c6 : si64, si64 -> si64
  %c0 = tc.constant 0 : si64
  %divides = tc.apply eq %rest, %c0 : si64, si64 -> i1
  tc.require %divides divides : i1
  %even = tc.apply add %lanes, %n : !I, si64 -> !I
  %at_even = tc.load %v[%even : !I] in !v -> !F
  tc.return
}

// RULE 4 in runs: and index.is_constant(bits) =>
// CHECK-LABEL: kernel gathers_across_rows
// CHECK:       > {width = #tc<int 1>
tc.kernel gathers_across_rows <tile, parameters = [x]> {
^bb0(%x: !x):
  %lanes = tile.arange 0 : !I
  %diagonal = tc.load %x[%lanes, %lanes : !I, !I] in !x -> !F
  tc.return
}

// RULE 4 in runs: or (is_box and self._unit != self.axis) =>
// CHECK-LABEL: kernel box_of_one_column
// CHECK:       width = #tc<int 1>
tc.kernel box_of_one_column <tile, parameters = [x]> {
^bb0(%x: !x):
  %zero = tc.constant 0 : si64
  %column = tile.load %x[%zero, %zero : si64, si64] in !x -> !tile.tile<64x1xf32>
  tc.return
}

// RULE 5 in runs: op.inputs if name in ("lt", "le") else op.inputs[::-1] => op.inputs
// RULE 5 in runs: name not in ("lt", "le", "gt", "ge") => name == "xor"
// RULE 5 in runs: pattern(lesser).is_aligned_run(bits) and =>
// RULE 5 in runs: and pattern(greater).is_constant(bits) =>
// RULE 5 in runs: all(self._falls( => any(self._falls(
// RULE 5 in runs: name in ("and", "or") => name in ("and", "or", "xor")
// RULE 5 in runs: if width == 1 << len(self._bits) else width =>
// RULE 5 in patterns: if high < least or low >= most: => if True:
// RULE 5 in patterns: "le": lambda a, b: _less(b, a) => "le": _less
// CHECK-LABEL: kernel masks
// CHECK:       %if_below_any = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 16>
// CHECK:       %if_above_any = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_below_six = {{.*}}mask_width = #tc<int 2>, prefix_width = #tc<int 16>
// CHECK:       %if_up_to_eight = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 16>
// CHECK:       %if_equal = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_below_tile = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_tile_below = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_both = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_differ = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
tc.kernel masks <tile, parameters = [v, n, any, some]> {
^bb0(%v: !v, %n: si64, %any: !I, %some: !Mask):
  %lanes = tile.arange 0 : !I
  %below_any = tc.apply lt %lanes, %n : !I, si64 -> !Mask
  %if_below_any = tc.load %v[%lanes : !I] mask %below_any : !Mask in !v -> !F
  %above_any = tc.apply gt %lanes, %n : !I, si64 -> !Mask
  %if_above_any = tc.load %v[%lanes : !I] mask %above_any : !Mask in !v -> !F
  %c6 = tc.constant 6 : si64
  %below_six = tc.apply lt %lanes, %c6 : !I, si64 -> !Mask
  %if_below_six = tc.load %v[%lanes : !I] mask %below_six : !Mask in !v -> !F
  %c8 = tc.constant 8 : si64
  %up_to_eight = tc.apply le %lanes, %c8 : !I, si64 -> !Mask
  %if_up_to_eight = tc.load %v[%lanes : !I] mask %up_to_eight : !Mask in !v -> !F
  %equal = tc.apply eq %n, %lanes : si64, !I -> !Mask
  %if_equal = tc.load %v[%lanes : !I] mask %equal : !Mask in !v -> !F
  %below_tile = tc.apply lt %lanes, %any : !I, !I -> !Mask
  %if_below_tile = tc.load %v[%lanes : !I] mask %below_tile : !Mask in !v -> !F
  %tile_below = tc.apply lt %any, %n : !I, si64 -> !Mask
  %if_tile_below = tc.load %v[%lanes : !I] mask %tile_below : !Mask in !v -> !F
  %both = tc.apply and %below_any, %some : !Mask, !Mask -> !Mask
  %if_both = tc.load %v[%lanes : !I] mask %both : !Mask in !v -> !F
  %differ = tc.apply xor %below_any, %below_six : !Mask, !Mask -> !Mask
  %if_differ = tc.load %v[%lanes : !I] mask %differ : !Mask in !v -> !F
  tc.return
}

// Equal indices give equal elements only where nothing writes the array.
// RULE 5 in fixpoint: and array_of(op.array).ownership == "tensor" =>
// RULE 5 in patterns: b.pattern.multiple if b.interval[0] >= 0 else 1 => 4
// CHECK-LABEL: kernel loaded_masks
// CHECK:       %if_fixed_equal = {{.*}}mask_width = #tc<int 4>, prefix_width = #tc<int 4>
// CHECK:       %if_changing_equal = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
// CHECK:       %if_uneven_equal = {{.*}}mask_width = #tc<int 1>, prefix_width = #tc<int 1>
tc.kernel loaded_masks <tile, parameters = [v, table, counts, n]> {
^bb0(%v: !v, %table: !table, %counts: !counts, %n: si64):
  %lanes = tile.arange 0 : !I
  %c4 = tc.constant 4 : si64
  %rows = tc.apply floordiv %lanes, %c4 : !I, si64 -> !I
  %c3 = tc.constant 3 : si64
  %thirds = tc.apply floordiv %lanes, %c3 : !I, si64 -> !I
  %fixed = tc.load %table[%rows : !I] in !table -> !I
  %fixed_equal = tc.apply eq %fixed, %n : !I, si64 -> !Mask
  %if_fixed_equal = tc.load %v[%lanes : !I] mask %fixed_equal : !Mask in !v -> !F
  %changing = tc.load %counts[%rows : !I] in !counts -> !I
  %changing_equal = tc.apply eq %changing, %n : !I, si64 -> !Mask
  %if_changing_equal = tc.load %v[%lanes : !I] mask %changing_equal : !Mask in !v -> !F
  %uneven = tc.load %table[%thirds : !I] in !table -> !I
  %uneven_equal = tc.apply eq %uneven, %n : !I, si64 -> !Mask
  %if_uneven_equal = tc.load %v[%lanes : !I] mask %uneven_equal : !Mask in !v -> !F
  tc.return
}

// RULE 5 in patterns: a.with_steps(_under(_widest_window(a, size).pattern.steps, => a.with_steps(_under(a.steps,
// CHECK-LABEL: kernel rounded_down
// CHECK:       mask_width = #tc<int 4>
tc.kernel rounded_down <tile, parameters = [v, n]> {
^bb0(%v: !v, %n: si64):
  %lanes = tile.arange 0 : !I
  %four = tc.constant 4 : si64
  %rest = tc.apply mod %lanes, %four : !I, si64 -> !I
  %rounded = tc.apply sub %lanes, %rest : !I, !I -> !I
  %equal = tc.apply eq %rounded, %n : !I, si64 -> !Mask
  %t = tc.load %v[%lanes : !I] mask %equal : !Mask in !v -> !F
  tc.return
}

!sums = !tc.array<atomic, f32, [N], strides = [unit], aligned = true>

// RULE 4 in runs: if isinstance(op, tc.AtomicOp): => if False:
// CHECK-LABEL: kernel atomics
// CHECK:       %add = {{.*}} {width = #tc<int 4>
// CHECK-NEXT:  %ordered = {{.*}} {width = #tc<int 1>
// CHECK-NEXT:  %max = {{.*}} {width = #tc<int 1>
tc.kernel atomics <tile, parameters = [sums, t]> {
^bb0(%sums: !sums, %t: !F):
  %lanes = tile.arange 0 : !I
  %add = tc.atomic add relaxed %sums[%lanes : !I] with %t : !F in !sums -> !F
  %ordered = tc.atomic add release %sums[%lanes : !I] with %t : !F in !sums -> !F
  %max = tc.atomic max relaxed %sums[%lanes : !I] with %t : !F in !sums -> !F
  tc.return
}

// Sixteen times anything, divided by 3 or 32 or shifted by anything, may be odd.
// RULE 4 in patterns: and b.pattern.multiple == b.constant and => and
// CHECK-LABEL: kernel quotients
// CHECK:       %at_third = {{.*}}> {width = #tc<int 1>
// CHECK:       %at_sixteenth = {{.*}}> {width = #tc<int 1>
// CHECK:       %at_shifted = {{.*}}> {width = #tc<int 1>
tc.kernel quotients <tile, parameters = [v, n]> {
^bb0(%v: !v, %n: si64):
  %lanes = tile.arange 0 : !I
  %sixteen = tc.constant 16 : si64
  %three = tc.constant 3 : si64
  %more = tc.constant 32 : si64
  %base = tc.apply mul %n, %sixteen : si64, si64 -> si64
  %a = tc.apply floordiv %base, %three : si64, si64 -> si64
  %b = tc.apply floordiv %base, %more : si64, si64 -> si64
  %c = tc.apply shr %base, %n : si64, si64 -> si64
  %third = tc.apply add %lanes, %a : !I, si64 -> !I
  %at_third = tc.load %v[%third : !I] in !v -> !F
  %sixteenth = tc.apply add %lanes, %b : !I, si64 -> !I
  %at_sixteenth = tc.load %v[%sixteenth : !I] in !v -> !F
  %shifted = tc.apply add %lanes, %c : !I, si64 -> !I
  %at_shifted = tc.load %v[%shifted : !I] in !v -> !F
  tc.return
}

// The divisor may be zero or negative.
// RULE 4 in patterns: if b.interval[0] > 0: => if True:
// RULE 5 in patterns: if b.interval[0] >= 0 else 1 =>
// CHECK-LABEL: kernel any_divisor
// CHECK:       %at_rest = {{.*}}> {width = #tc<int 1>
// CHECK:       mask_width = #tc<int 1>
tc.kernel any_divisor <tile, parameters = [v, n]> {
^bb0(%v: !v, %n: si64):
  %lanes = tile.arange 0 : !I
  %four = tc.constant 4 : si64
  %divisor = tc.apply mul %n, %four : si64, si64 -> si64
  %rest = tc.apply mod %lanes, %divisor : !I, si64 -> !I
  %at_rest = tc.load %v[%rest : !I] in !v -> !F
  %part = tc.apply floordiv %lanes, %divisor : !I, si64 -> !I
  %equal = tc.apply eq %part, %n : !I, si64 -> !Mask
  %t = tc.load %v[%lanes : !I] mask %equal : !Mask in !v -> !F
  tc.return
}

// RULE 4 in fixpoint: op.axes.data if isinstance(op, tile.PermuteOp) else None => None
// CHECK-LABEL: kernel transposed
// CHECK:       > {width = #tc<int 4>, fast = #tc<int 0>
tc.kernel transposed <tile, parameters = [v]> {
^bb0(%v: !v):
  %columns = tile.arange 1 : !tile.tile<4x4xsi64>
  %rows = tile.permute %columns [1, 0] : (!tile.tile<4x4xsi64>) -> !tile.tile<4x4xsi64>
  %t = tc.load %v[%rows : !tile.tile<4x4xsi64>] in !v -> !tile.tile<4x4xf32>
  tc.return
}

// RULE 4 in patterns: if a.steps != b.steps: => if False:
// CHECK-LABEL: kernel either_run
// CHECK:       %at_either = {{.*}}> {width = #tc<int 1>
tc.kernel either_run <tile, parameters = [v, flag]> {
^bb0(%v: !v, %flag: i1):
  %lanes = tile.arange 0 : !I
  %spaced = tc.apply add %lanes, %lanes : !I, !I -> !I
  %either = tc.if %flag : i1 -> !I { tc.yield %lanes : !I } else { tc.yield %spaced : !I }
  %at_either = tc.load %v[%either : !I] in !v -> !F
  tc.return
}

// RULE 5 in runs: and self._falls(op.input, kept, depth) =>
// CHECK-LABEL: kernel repeated_mask
// CHECK:       prefix_width = #tc<int 1>
tc.kernel repeated_mask <tile, parameters = [x, n, row]> {
^bb0(%x: !x, %n: si64, %row: !tile.tile<1x64xi1>):
  %mask = tile.broadcast %row : (!tile.tile<1x64xi1>) -> !tile.tile<64x64xi1>
  %t = tile.load %x[%n, %n : si64, si64] mask %mask : !tile.tile<64x64xi1> in !x -> !T
  tc.return
}
