// RUN: tilecc opt %s -p schedule-tiles | filecheck %s

!c = !tc.array<partition, f32, [M, N], piece = [64, 64]>
!x = !tc.array<tensor, bf16, [K]>
!sums = !tc.array<atomic, f32, [K]>
!Ring = !tile.ring<4096xbf16>
!Small = !tile.ring<512xbf16>
!Slot = !tile.buffer<4096xbf16>
!T = !tile.tile<64x64xf32>

// Each ring is shared only if the two blocks agree on the axis that it follows. With an odd number of tiles,
// the last block repeats its neighbour's and stores nothing.
// RULE 3: same or builder.constant(True, bool_) => builder.constant(True, bool_)
// RULE 3: ring.sharers = Int(2) => pass
// RULE 3: plan.cluster if self.clusters else 1 => 1
// RULE 4: apply("add", count, apply("and", count, 1)) => count
// RULE 4: apply("min", tile_number, apply("sub", count, 1)) => tile_number
// RULE 4: tc.StoreOp | tile.StoreOp => tile.StoreOp
// RULE 4: | tile.StoreOp | => |
// RULE 4: | staging.BulkStoreOp) => )
// RULE 4: Rewriter.erase_op(op) => pass
// CHECK-LABEL: kernel pairs
// CHECK-SAME:  schedule = persistent, order = 16, cluster = 2
// CHECK-COUNT-2: sharers 2
// CHECK:       %[[ODD:.*]] = tc.apply and %[[COUNT:[0-9]+]],
// CHECK-NEXT:  %[[EVEN:.*]] = tc.apply add %[[COUNT]], %[[ODD]]
// CHECK-NEXT:  tc.position block 0
// CHECK-NEXT:  tc.cast %[[EVEN]]
// CHECK:       tc.for
// CHECK:       %[[NUMBER:.*]] = tc.cast
// CHECK:       %[[LAST:.*]] = tc.apply sub %[[COUNT]],
// CHECK-NEXT:  tc.apply min %[[NUMBER]], %[[LAST]]
// CHECK:       %[[SAME_ROW:.*]] = tc.apply eq
// CHECK-NEXT:  tile.share %rows if %[[SAME_ROW]]
// CHECK-NEXT:  %[[SAME_COLUMN:.*]] = tc.apply eq
// CHECK-NEXT:  tile.share %columns if %[[SAME_COLUMN]]
// CHECK-NEXT:  %[[OWN:.*]] = tc.apply lt %[[NUMBER]], %[[COUNT]]
// CHECK:       tc.if %[[OWN]]
// CHECK-NEXT:  tc.store
// CHECK:       tc.if %[[OWN]]
// CHECK-NEXT:  tile.store
// CHECK:       tc.if %[[OWN]]
// CHECK-NEXT:  tile.bulk_store
// CHECK-NOT:   store
tc.kernel pairs <tile, parameters = [c, x, n, v, t], grid_rank = 2> {
^bb0(%c: !c, %x: !x, %n: si64, %v: f32, %t: !T):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %a = tile.fetch %rows, %x[%i] : (!Ring, !x, si64) -> !Slot
    tile.fill %columns, %x[%j] : !Ring, !x, si64
    tc.yield
  }
  %fixed = tc.load %x[%n : si64] in !x -> bf16
  tc.store %c[%i, %j : si64, si64] = %v : f32 in !c
  tile.store %c[%i, %j : si64, si64] = %t : !T in !c
  tile.bulk_store %c[%i, %j] = %t : !c, !T, si64, si64
  tc.return
}

// RULE 2 in grid_plan: (tc.AtomicOp, tc.PrintOp) => tc.PrintOp
// CHECK-LABEL: kernel adds_atomically
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel adds_atomically <tile, parameters = [c, x, sums, n, v], grid_rank = 2> {
^bb0(%c: !c, %x: !x, %sums: !sums, %n: si64, %v: f32):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  %old = tc.atomic add relaxed %sums[%n : si64] with %v : f32 in !sums -> f32
  tc.return
}

// RULE 2 in grid_plan: (tc.AtomicOp, tc.PrintOp) => tc.AtomicOp
// CHECK-LABEL: kernel prints
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel prints <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.print [#tc.word hello]
  tc.return
}

// RULE 2 in grid_plan: and reads_only_tensors =>
// CHECK-LABEL: kernel reads_element_of_output
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel reads_element_of_output <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  %old = tc.load %c[%i, %j : si64, si64] in !c -> f32
  tc.return
}

// RULE 2 in grid_plan: tc.LoadOp | tile.LoadOp => tc.LoadOp
// CHECK-LABEL: kernel reads_box_of_output
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel reads_box_of_output <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  %old = tile.load %c[%i, %j : si64, si64] in !c -> !T
  tc.return
}

// RULE 1 in grid_plan: not fetches.steering and =>
// CHECK-LABEL: kernel loops_differ
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel loops_differ <tile, parameters = [c, x, n], grid_rank = 2> {
^bb0(%c: !c, %x: !x, %n: si64):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tc.for %n to %i step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %a = tile.fetch %rows, %x[%i] : (!Ring, !x, si64) -> !Slot
    %b = tile.fetch %columns, %x[%j] : (!Ring, !x, si64) -> !Slot
    tc.yield
  }
  tc.return
}

// RULE 1 in dataflow: and self._matters(op, places) => and False
// CHECK-LABEL: kernel one_may_return
// CHECK-SAME:  schedule = persistent, order = 16>
tc.kernel one_may_return <tile, parameters = [c, x, n], grid_rank = 2> {
^bb0(%c: !c, %x: !x, %n: si64):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  %done = tc.apply lt %i, %n : si64, si64 -> i1
  tc.if %done : i1 { tc.return } else { tc.yield }
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.return
}

// RULE 3: and ring.slot_bytes >= 2 * BUFFER_ALIGNMENT =>
// CHECK-LABEL: kernel small_ring
// CHECK:       %rows = {{.*}} sharers 1
// CHECK-NEXT:  %columns = {{.*}} sharers 2
tc.kernel small_ring <tile, parameters = [c, x, n], grid_rank = 2> {
^bb0(%c: !c, %x: !x, %n: si64):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Small
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.fill %rows, %x[%i] : !Small, !x, si64
    tile.fill %columns, %x[%j] : !Ring, !x, si64
    tc.yield
  }
  tc.return
}

// The last band of rows may be lower than the others.
// RULE 5: apply("min", apply("sub", sizes[row], first), self.band) => full_height
// CHECK-LABEL: kernel last_band
// CHECK:       tc.position grid 0
// CHECK-NEXT:  %[[ROWS:.*]] = tc.cast
// CHECK:       %[[LEFT:.*]] = tc.apply sub %[[ROWS]],
// CHECK-NEXT:  %[[BAND:.*]] = tc.constant 16
// CHECK-NEXT:  tc.apply min %[[LEFT]], %[[BAND]]
tc.kernel last_band <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.print [#tc.word hello]
  tc.return
}

// The middle tile is its own mirror image.
// RULE 5: apply("add", builder.cast(apply("ne", far, near[axis]), i64), 1) => builder.constant(2, i64)
// RULE 5: self._bind(coordinates) => pass
// CHECK-LABEL: kernel mirrors
// CHECK:       tc.for
// CHECK:       %[[FAR:.*]] = tc.apply sub %{{.*}}, %[[NEAR:.*]] : ui32
// CHECK-NEXT:  %[[APART:.*]] = tc.apply ne %[[FAR]], %[[NEAR]]
// CHECK-NEXT:  %[[SECOND:.*]] = tc.cast %[[APART]]
// CHECK:       %[[VISITS:.*]] = tc.apply add %[[SECOND]],
// CHECK:       tc.for %{{.*}} to %[[VISITS]]
// CHECK:       %[[TILE:.*]] = tc.apply select %{{.*}}, %[[FAR]], %[[NEAR]]
// CHECK-NEXT:  %[[I:.*]] = tc.cast %[[TILE]]
// CHECK:       tc.for %n to %[[I]]
tc.kernel mirrors <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  tc.for %n to %i step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    tile.fill %ring, %x[%k] : !Ring, !x, si64
    tc.yield
  }
  tc.return
}

// RULE 6 in builder: [op for op in scope.walk() if isinstance(op, tc.ReturnOp)] => [scope.last_op]
// RULE 7: if op not in self.lasting =>
// CHECK-LABEL: kernel returns
// CHECK-SAME:  schedule = persistent, order = rows>
// CHECK:       tile.allocate_ring
// CHECK:       %[[BLOCKS:.*]] = tc.position blocks 0
// CHECK-NEXT:  tc.for %{{.*}} step %[[BLOCKS]]
// CHECK:       tc.scope label next_tile
// CHECK:       tc.if %flag
// CHECK-NEXT:  tc.break next_tile
tc.kernel returns <tile, parameters = [flag]> {
^bb0(%flag: i1):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  tc.if %flag : i1 { tc.return } else { tc.yield }
  tc.return
}

// RULE 5: op.result.replace_all_uses_with(values[op.kind.data, op.axis.data]) => pass
// RULE 5: if is_last: => if True:
// RULE 5: if self.kernel.settings.compact and => if
// CHECK-LABEL: kernel no_producer
// CHECK-SAME:  schedule = linear
// CHECK:       %[[ROW:.*]] = tc.apply floordiv
// CHECK-NOT:   tc.for
// CHECK:       %[[I:.*]] = tc.cast %[[ROW]] : ui32 -> si64
// CHECK-NEXT:  %[[ROWS:.*]] = tc.position grid 0
// CHECK:       tc.store %c[%[[I]], %[[ROWS]] :
// CHECK-NEXT:  tc.return
tc.kernel no_producer <tile, parameters = [c, v], grid_rank = 2> {
^bb0(%c: !c, %v: f32):
  %i = tc.position block 0
  %count = tc.position blocks 0
  tc.store %c[%i, %count : si64, si64] = %v : f32 in !c
  tc.return
}

// Sharing pays only in a loop.
// CHECK-LABEL: kernel fetches_once
// CHECK-COUNT-2: sharers 1
tc.kernel fetches_once <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.return
}

// CHECK-LABEL: kernel no_bands
// CHECK-SAME:  schedule = persistent, order = rows>
// CHECK-NOT:   tc.apply select
tc.kernel no_bands <tile, parameters = [c, x], grid_rank = 2> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%i] : !Ring, !x, si64
  tc.return
}

// CHECK-LABEL: kernel one_tile
// CHECK-SAME:  schedule = persistent, order = rows>
tc.kernel one_tile <tile, parameters = [c]> {
^bb0(%c: !tc.array<partition, f32, [64], piece = [64]>):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  tc.return
}

// Of two neighbours, one may be its own mirror image.
// RULE 1 in grid_plan: and order != "mirrored" =>
// CHECK-LABEL: kernel told_to_mirror
// CHECK-SAME:  schedule = persistent, order = mirrored>
tc.kernel told_to_mirror <tile, parameters = [c, x], grid_rank = 2, order = mirrored> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.return
}

// CHECK-LABEL: kernel told_to_go_by_rows
// CHECK-SAME:  schedule = persistent, order = rows, cluster = 2>
tc.kernel told_to_go_by_rows <tile, parameters = [c, x], grid_rank = 2, order = rows> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.return
}

// RULE 6: may_return = not self.lasting and => may_return =
// RULE 1 in grid_plan: and is_persistent and has_tma_rings => and has_tma_rings
// CHECK-LABEL: kernel told_not_to_persist
// CHECK-SAME:  schedule = linear, order = 16>
// CHECK-NOT:   tc.for
// CHECK:       tc.scope label next_tile
tc.kernel told_not_to_persist <tile, parameters = [c, x], grid_rank = 2, schedule = linear> {
^bb0(%c: !c, %x: !x):
  %rows = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %i = tc.position block 0
  %j = tc.position block 1
  tile.fill %rows, %x[%i] : !Ring, !x, si64
  tile.fill %columns, %x[%j] : !Ring, !x, si64
  tc.return
}

// Only half of the blocks have a tile and its mirror image to take.
// RULE 5: builder.apply("lt", first, end) => builder.constant(True, bool_)
// RULE 5: and places is self.sizes =>
// CHECK-LABEL: kernel mirrors_without_persisting
// CHECK:       %[[WANTED:.*]] = tc.apply lt
// CHECK-NEXT:  tc.if %[[WANTED]]
// CHECK:       tc.for
tc.kernel mirrors_without_persisting <tile, parameters = [], schedule = linear, order = mirrored> {
  tc.return
}

// The second fetch follows the row only through a table, and the first gathers.
// CHECK-LABEL: kernel routed
// CHECK-SAME:  schedule = linear, order = 16>
tc.kernel routed <tile, parameters = [x, table], grid_rank = 2> {
^bb0(%x: !x, %table: !tc.array<tensor, si64, [L]>):
  %rows = tile.allocate_ring cp_async slots 2 sharers 1 : !Ring
  %columns = tile.allocate_ring cp_async slots 2 sharers 1 : !Ring
  %j = tc.position block 0
  %i = tc.position block 1
  %ids = tile.load %table[%i : si64] in !tc.array<tensor, si64, [L]> -> !tile.tile<4096xsi64>
  %expert = tc.load %table[%i : si64] in !tc.array<tensor, si64, [L]> -> si64
  %at = tc.apply add %expert, %j : si64, si64 -> si64
  tile.fill %rows, %x[%ids] : !Ring, !x, !tile.tile<4096xsi64>
  tile.fill %columns, %x[%at] : !Ring, !x, si64
  tc.return
}

// RULE 8: if kernel.settings.track == "simt": => if False:
// RULE 6: (lasting := lasting_ops(kernel)) or => (lasting := []) or
// CHECK-LABEL: kernel keeps_its_grid
// CHECK-NOT:   schedule
// CHECK:       tc.scope
// CHECK-NEXT:  tc.position block 1
tc.kernel keeps_its_grid <simt, grid_rank = 2, warps = 4> {
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %j = tc.position block 1
  tc.return
}

// RULE 6: and not uses_tensor_memory(self.kernel) =>
// CHECK-LABEL: kernel frees_its_columns
// CHECK:       tc.scope label next_tile
tc.kernel frees_its_columns <tile, parameters = [a, c], arch = sm_100a, warps = 4> {
^bb0(%a: !tile.tile<64x64xf16>, %c: !tile.tile<64x64xf32>):
  %d = tile.mma %a, %a, %c on tcgen05 : (!tile.tile<64x64xf16>, !tile.tile<64x64xf16>, !tile.tile<64x64xf32>) -> !tile.tile<64x64xf32>
  tc.return
}

// RULE 6: or uses_tensor_memory(kernel): => :
// CHECK-LABEL: kernel threads_free_their_columns
// CHECK:       tc.scope label next_tile
tc.kernel threads_free_their_columns <simt, parameters = [a, c], arch = sm_100a, warps = 4> {
^bb0(%a: !tile.tile<64x64xf16>, %c: !tile.tile<64x64xf32>):
  %d = tile.mma %a, %a, %c on tcgen05 : (!tile.tile<64x64xf16>, !tile.tile<64x64xf16>, !tile.tile<64x64xf32>) -> !tile.tile<64x64xf32>
  tc.return
}
