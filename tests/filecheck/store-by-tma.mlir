// RUN: tilecc opt %s -p store-by-tma | filecheck %s

!c = !tc.array<disjoint, f32, [M, N], strides = [aligned, unit], aligned = true>
!sums = !tc.array<atomic, f32, [M, N], strides = [aligned, unit], aligned = true>
!Ring = !tile.ring<4096xbf16>
!T = !tile.tile<64x64xf32, registers = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!Copied = !tile.tile<64x64xf32, registers = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32], [32, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [0, 0]]>
!Narrow = !tile.tile<64x64xf32, registers = [[0, 1], [0, 16], [0, 32], [0, 8], [32, 0]], lanes = [[0, 2], [1, 0], [2, 0], [4, 0], [8, 0]], warps = [[0, 4], [16, 0]]>
!Spread = !tile.tile<64x64xf32, registers = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], lanes = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warps = [[0, 32], [32, 0]]>
!I = !tile.tile<64x64xsi64, registers = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!Mask = !tile.tile<64x64xi1, registers = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>

// The store takes the tile as it lies, in place of a conversion.
// RULE 8: store.may_start_before = Ints(tuple(unsure)) => pass
// CHECK-LABEL: kernel hands_over
// CHECK-NOT:   tile.convert
// CHECK:       tile.bulk_store %c[%{{.*}}, %n] = %t before [1]
// CHECK-NEXT:  tc.return
tc.kernel hands_over <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %zero = tc.constant 0 : si64
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%zero, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// CHECK-LABEL: kernel conversion_still_used
// CHECK:       tile.convert
// CHECK:       tile.bulk_store
tc.kernel conversion_still_used <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.print [#tc.word a, #tc.word b] %moved : !T
  tc.return
}

// RULE 4: if layout.copies_mask: => if False:
// CHECK-LABEL: kernel held_twice
// CHECK-NOT:   tile.bulk_store
tc.kernel held_twice <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !Copied, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!Copied) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// RULE 4 in copies: array.dtype.itemsize << len(taken[fast]) <= VECTOR_BYTES or =>
// CHECK-LABEL: kernel narrow_share
// CHECK-NOT:   tile.bulk_store
tc.kernel narrow_share <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !Narrow, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!Narrow) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// RULE 4 in copies: or not set(layout.lanes) <= set(bases) =>
// CHECK-LABEL: kernel lanes_outside_chunk
// CHECK-NOT:   tile.bulk_store
tc.kernel lanes_outside_chunk <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !Spread, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!Spread) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// RULE 5: run_width(op) * array.dtype.itemsize < VECTOR_BYTES => False
// CHECK-LABEL: kernel unaligned
// CHECK-NOT:   tile.bulk_store
tc.kernel unaligned <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 2}
  tc.return
}

// RULE 6: if _has_room(self.kernel) else => if True else
// CHECK-LABEL: kernel no_room
// CHECK-NOT:   tile.bulk_store
tc.kernel no_room <tile, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !tile.ring<108x1024xbf16>
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// RULE 7: not kernel.target.has_tma => False
// CHECK-LABEL: kernel no_tma
// CHECK-NOT:   tile.bulk_store
tc.kernel no_tma <tile, parameters = [c, t, n], arch = sm_80, warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// The mask keeps to the array, and a scalar decides for the whole box.
// RULE 2: condition = wanted or => condition =
// CHECK-LABEL: kernel adds
// CHECK:       tc.if %flag
// CHECK-NEXT:  tile.bulk_store %sums[%n, %{{.*}}] = %t kind add before [0]
tc.kernel adds <tile, parameters = [sums, t, n, flag], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64, %flag: i1):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %at = tc.apply add %rows, %n : !I, si64 -> !I
  %size = tc.extent %sums 0 : !sums
  %zero = tc.constant 0 : si64
  %below = tc.apply lt %at, %size : !I, si64 -> !Mask
  %above = tc.apply ge %at, %zero : !I, si64 -> !Mask
  %inside = tc.apply and %below, %above : !Mask, !Mask -> !Mask
  %mask = tc.apply and %inside, %flag : !Mask, i1 -> !Mask
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// CHECK-LABEL: kernel any_indices
// CHECK-NOT:   tile.bulk_store
tc.kernel any_indices <tile, parameters = [sums, t, any], warps = 4> {
^bb0(%sums: !sums, %t: !T, %any: !I):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%any, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

!Row = !tile.tile<32xf32, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
!Lanes = !tile.tile<32xsi64, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>

// RULE 1 in box_indices: and has_own_bits =>
// CHECK-LABEL: kernel diagonal
// CHECK-NOT:   tile.bulk_store
tc.kernel diagonal <tile, parameters = [sums, t]> {
^bb0(%sums: !sums, %t: !Row):
  %lanes = tile.arange 0 : !Lanes
  %moved = tile.convert %t : (!Row) -> !Row
  %old = tc.atomic add relaxed %sums[%lanes, %lanes : !Lanes, !Lanes] with %moved : !Row in !sums -> !Row {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: and all(form.counts_up for form in forms) =>
// CHECK-LABEL: kernel every_other_row
// CHECK-NOT:   tile.bulk_store
tc.kernel every_other_row <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %two = tc.constant 2 : si64
  %at = tc.apply mul %rows, %two : !I, si64 -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: (factor := other.constant) is not None => (factor := other.constant or 1)
// CHECK-LABEL: kernel any_stride
// CHECK-NOT:   tile.bulk_store
tc.kernel any_stride <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %at = tc.apply mul %rows, %n : !I, si64 -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: 1 if function == "add" else -1 => 1
// CHECK-LABEL: kernel rows_fall
// CHECK-NOT:   tile.bulk_store
tc.kernel rows_fall <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %at = tc.apply sub %n, %rows : si64, !I -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: or op.function.name not in ("add", "sub", "mul") =>
// CHECK-LABEL: kernel clamped
// CHECK-NOT:   tile.bulk_store
tc.kernel clamped <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %at = tc.apply min %rows, %n : !I, si64 -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2: if self.clipping.obstacle: => if False:
// CHECK-LABEL: kernel any_mask
// CHECK-NOT:   tile.bulk_store
tc.kernel any_mask <tile, parameters = [sums, t, some], warps = 4> {
^bb0(%sums: !sums, %t: !T, %some: !Mask):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %some : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: isinstance(dim, int) and constant_of(value) == dim => True
// RULE 2 in clipping: and self._is_small(compared.limit) =>
// CHECK-LABEL: kernel any_limit
// CHECK-NOT:   tile.bulk_store
tc.kernel any_limit <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %mask = tc.apply lt %rows, %n : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: if own == compared.index] => ]
// CHECK-LABEL: kernel other_axis
// CHECK:       tile.bulk_store {{.*}} ragged [0]
tc.kernel other_axis <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %size = tc.extent %sums 1 : !sums
  %mask = tc.apply lt %rows, %size : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: is_same_symbol or (op.array, op.axis.data) == (self.array, axis) => True
// CHECK-LABEL: kernel other_extent
// CHECK:       tile.bulk_store {{.*}} ragged [0]
tc.kernel other_extent <tile, parameters = [sums, other, t], warps = 4> {
^bb0(%sums: !sums, %other: !tc.array<tensor, f32, [K]>, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %size = tc.extent %other 0 : !tc.array<tensor, f32, [K]>
  %mask = tc.apply lt %rows, %size : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: constant_of(limit) == 0 => True
// CHECK-LABEL: kernel from_one
// CHECK-NOT:   tile.bulk_store
tc.kernel from_one <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %one = tc.constant 1 : si64
  %mask = tc.apply ge %rows, %one : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: or op.function.name not in ("lt", "le", "gt", "ge") =>
// CHECK-LABEL: kernel unequal
// CHECK-NOT:   tile.bulk_store
tc.kernel unequal <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %zero = tc.constant 0 : si64
  %mask = tc.apply ne %rows, %zero : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: and op.function.name == "and" => and op.operand_dtype.bits < 64
// CHECK-LABEL: kernel exclusive_or
// CHECK-NOT:   tile.bulk_store
tc.kernel exclusive_or <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %size = tc.extent %sums 0 : !sums
  %below = tc.apply lt %rows, %size : !I, si64 -> !Mask
  %mask = tc.apply xor %below, %below : !Mask, !Mask -> !Mask
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 3: and op.kind.data == "add" =>
// CHECK-LABEL: kernel maximum
// CHECK-NOT:   tile.bulk_store
tc.kernel maximum <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic max relaxed %sums[%rows, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// CHECK-LABEL: kernel result_used
// CHECK-NOT:   tile.bulk_store
tc.kernel result_used <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.print [#tc.word a, #tc.word b] %old : !T
  tc.return
}

// RULE 3: if op.order.data != "relaxed": => if False:
// CHECK-LABEL: kernel releases
// CHECK-NOT:   tile.bulk_store
tc.kernel releases <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add release %sums[%rows, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

!doubles = !tc.array<atomic, f64, [M, N], strides = [aligned, unit], aligned = true>
!Doubles = !tile.tile<64x64xf64, registers = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>

// RULE 3: array.dtype not in TMA_ADDS => False
// CHECK-LABEL: kernel doubles
// CHECK-NOT:   tile.bulk_store
tc.kernel doubles <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !doubles, %t: !Doubles):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %t : !Doubles in !doubles -> !Doubles {width = #tc.int 4}
  tc.return
}

!six = !tc.array<atomic, f32, [1, 1, 1, 1, M, N], strides = [aligned, aligned, aligned, aligned, aligned, unit], aligned = true>

// RULE 2 in clipping: if array.rank > MAX_DIMENSIONS else => if False else
// CHECK-LABEL: kernel six_axes
// CHECK-NOT:   tile.bulk_store
tc.kernel six_axes <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !six, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%n, %n, %n, %n, %rows, %columns : si64, si64, si64, si64, !I, !I] with %t : !T in !six -> !T {width = #tc.int 4}
  tc.return
}

!fixed = !tc.array<atomic, f32, [100, 64], strides = [aligned, unit], aligned = true>

// RULE 1: if in_order: => if True:
// CHECK-LABEL: kernel transposed_indices
// CHECK:       %[[BOX:.*]] = tile.permute %t [1, 0]
// CHECK-NEXT:  tile.bulk_store {{.*}} = %[[BOX]]
tc.kernel transposed_indices <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %across = tile.permute %rows [1, 0] : (!I) -> !I
  %down = tile.permute %columns [1, 0] : (!I) -> !I
  %old = tc.atomic add relaxed %sums[%across, %down : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: if factor == 1 else => if True else
// CHECK-LABEL: kernel scaled_origin
// CHECK:       tc.constant -1
// CHECK-NEXT:  %[[AT:.*]] = tc.apply mul %n,
// CHECK:       tile.bulk_store %sums[%[[AT]],
tc.kernel scaled_origin <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %at = tc.apply sub %rows, %n : !I, si64 -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: if self.steps or any(self.scalars) => if any(self.scalars)
// CHECK-LABEL: kernel squared
// CHECK-NOT:   tile.bulk_store
tc.kernel squared <tile, parameters = [sums, t], warps = 4> {
^bb0(%sums: !sums, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %square = tc.apply mul %columns, %columns : !I, !I -> !I
  %at = tc.apply add %rows, %square : !I, !I -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 1 in box_indices: or any(self.scalars) else => else
// CHECK-LABEL: kernel shifted_by_a_product
// CHECK-NOT:   tile.bulk_store
tc.kernel shifted_by_a_product <tile, parameters = [sums, t, n], warps = 4> {
^bb0(%sums: !sums, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %scaled = tc.apply mul %columns, %n : !I, si64 -> !I
  %at = tc.apply add %rows, %scaled : !I, !I -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 2 in box_indices: and constant_of(value) == dim =>
// CHECK-LABEL: kernel short_of_the_end
// CHECK:       tile.bulk_store {{.*}} ragged [0]
tc.kernel short_of_the_end <tile, parameters = [fixed, t], warps = 4> {
^bb0(%fixed: !fixed, %t: !T):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %limit = tc.constant 50 : si64
  %mask = tc.apply lt %rows, %limit : !I, si64 -> !Mask
  %old = tc.atomic add relaxed %fixed[%rows, %columns : !I, !I] with %t : !T mask %mask : !Mask in !fixed -> !T {width = #tc.int 4}
  tc.return
}

// CHECK-LABEL: kernel value_has_an_effect
// CHECK:       tc.atomic max
// CHECK:       tile.bulk_store
tc.kernel value_has_an_effect <tile, parameters = [sums, counts, t, n], warps = 4> {
^bb0(%sums: !sums, %counts: !tc.array<atomic, si64, [N]>, %t: !T, %n: si64):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %seen = tc.atomic max relaxed %counts[%n : si64] with %n : si64 in !tc.array<atomic, si64, [N]> -> si64
  %far = tc.apply add %rows, %seen : !I, si64 -> !I
  %at = tc.apply sub %far, %seen : !I, si64 -> !I
  %old = tc.atomic add relaxed %sums[%at, %columns : !I, !I] with %t : !T in !sums -> !T {width = #tc.int 4}
  tc.return
}

// CHECK-LABEL: kernel one_value
// CHECK-NOT:   tile.bulk_store
tc.kernel one_value <tile, parameters = [sums, v], warps = 4> {
^bb0(%sums: !sums, %v: f32):
  %rows = tile.arange 0 : !I
  %columns = tile.arange 1 : !I
  %old = tc.atomic add relaxed %sums[%rows, %columns : !I, !I] with %v : f32 in !sums -> !T {width = #tc.int 4}
  tc.return
}

// RULE 7: or kernel.span > 1 =>
// CHECK-LABEL: kernel in_a_cluster
// CHECK-NOT:   tile.bulk_store
tc.kernel in_a_cluster <tile, parameters = [c, t, n], warps = 2, span = 2> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.return
}

// RULE 9: and op.array is array => and False
// CHECK-LABEL: kernel a_thread_reads
// CHECK-NOT:   bulk_store
tc.kernel a_thread_reads <simt, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  %v = tc.load %c[%n, %n : si64, si64] in !c -> f32
  tc.return
}

// RULE 9: op.participants < Scope.BLOCK => False
// CHECK-LABEL: kernel the_grid_meets
// CHECK-NOT:   bulk_store
tc.kernel the_grid_meets <simt, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  simt.barrier across grid
  tc.return
}

// RULE 9: return is_ordering or => return
// CHECK-LABEL: kernel a_thread_fences
// CHECK-NOT:   bulk_store
tc.kernel a_thread_fences <simt, parameters = [c, t, n], warps = 4> {
^bb0(%c: !c, %t: !T, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %moved = tile.convert %t : (!T) -> !T
  tile.store %c[%n, %n : si64, si64] = %moved : !T in !c {width = #tc.int 4}
  tc.fence
  tc.return
}
