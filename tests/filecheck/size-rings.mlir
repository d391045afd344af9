// RUN: tilecc opt %s -p size-rings | filecheck %s

// sm_90a has 227 KiB, of which 3 go to alignment and small things. The rings here take 32 KiB a slot.
!x = !tc.array<tensor, bf16, [K]>
!y = !tc.array<disjoint, f32, [N]>
!Ring = !tile.ring<16384xbf16>
!RingSlot = !tile.buffer<16384xbf16>
!Less = !tile.ring<10240xbf16>
!LessSlot = !tile.buffer<10240xbf16>
!Rows = !tile.tile<64x128xf32, registers = [[0, 1], [0, 2], [4, 0], [8, 0], [16, 0], [32, 0]], lanes = [[0, 4], [0, 8], [0, 16], [0, 32], [0, 64]], warps = [[1, 0], [2, 0]]>
!Columns = !tile.tile<64x128xf32, registers = [[1, 0], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64]], lanes = [[2, 0], [4, 0], [8, 0], [16, 0], [32, 0]], warps = [[0, 1], [0, 2]]>
!Long = !tile.tile<4x256xf32, registers = [[0, 1], [0, 2], [0, 4]], lanes = [[0, 8], [0, 16], [0, 32], [0, 64], [0, 128]], warps = [[1, 0], [2, 0]]>

// RULE 1: max(min(most, enough), 1) => 8
// CHECK-LABEL: kernel alone
// CHECK:       %ring = {{.*}} slots 7
tc.kernel alone <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tc.return
}

// RULE 1 in footprint: - staged =>
// CHECK-LABEL: kernel beside_staged
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_staged <tile, parameters = [x, n, t], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  %buffer = tile.stage %t : (!Rows) -> !tile.buffer<64x128xf32>
  tc.return
}

// RULE 1 in footprint: COLUMN_BYTES * columns_of(op.result) => 0
// CHECK-LABEL: kernel beside_scales
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_scales <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %scales = tile.allocate_scales slots 4 of [128, 16] and [128, 16] : !simt.tensor_memory<128>
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tc.return
}

// RULE 1 in footprint: - bulk =>
// CHECK-LABEL: kernel beside_bulk_store
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_bulk_store <tile, parameters = [x, n, t, y], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows, %y: !y):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tile.bulk_store %y[%n] = %t : !y, !Rows, si64
  tc.return
}

// RULE 1 in footprint: isinstance(op, staging.ConvertOp) => False
// RULE 1 in footprint: lasting or =>
// CHECK-LABEL: kernel beside_conversion
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_conversion <tile, parameters = [x, n, t], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  %turned = tile.convert %t : (!Rows) -> !Columns
  tc.return
}

// RULE 1 in footprint: tile.SortOp | =>
// CHECK-LABEL: kernel beside_sort
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_sort <tile, parameters = [x, n, t], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  %sorted = tile.sort %t axis 0 : (!Rows) -> !Rows
  tc.return
}

// RULE 1 in footprint: | tile.SliceOp =>
// CHECK-LABEL: kernel beside_slice
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_slice <tile, parameters = [x, n, t], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  %row = tile.slice %t axis 0 start 1 step 1 : (!Rows) -> !tile.tile<1x128xf32>
  tc.return
}

// RULE 1 in footprint: isinstance(op, tile.ReduceOp) => False
// CHECK-LABEL: kernel beside_reduction
// CHECK:       %ring = {{.*}} slots 6
tc.kernel beside_reduction <tile, parameters = [x, n, t], warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Long):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  %row = tile.reduce %t axis 0 {
  ^bb2(%a: f32, %b: f32):
    tc.yield %a : f32
  } : (!Long) -> !tile.tile<1x256xf32>
  tc.return
}

// A `cp_async` ring ends with its loop, so only what is in a loop counts.
// RULE 1 in footprint: or in_loop(op)), => ),
// CHECK-LABEL: kernel conversion_in_loop
// CHECK:       %ring = {{.*}} slots 2
tc.kernel conversion_in_loop <tile, parameters = [x, n, t], arch = sm_89, warps = 4> {
^bb0(%x: !x, %n: si64, %t: !Rows):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    %turned = tile.convert %t : (!Rows) -> !Columns
    tc.yield
  }
  tc.return
}

// A ring that is filled once gets a second slot from what the others leave.
// RULE 1: room -= stages * per_stage => pass
// RULE 1: if size <= room else 1 => if True else 1
// RULE 1: 0 if ring in cycling else (slots - 1) * size => 0
// CHECK-LABEL: kernel filled_once
// CHECK:       %ring = {{.*}} slots 5
// CHECK-NEXT:  %first = {{.*}} slots 2
// CHECK-NEXT:  %second = {{.*}} slots 1
tc.kernel filled_once <tile, parameters = [x, n], stages = 5> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %first = tile.allocate_ring tma slots 1 sharers 1 : !Less
  %second = tile.allocate_ring tma slots 1 sharers 1 tf32 : !Less
  %first_slot = tile.fetch %first, %x[%n] : (!Less, !x, si64) -> !LessSlot
  %second_slot = tile.fetch %second, %x[%n] : (!Less, !x, si64) -> !LessSlot
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tc.return
}

// It also gets one in place of a stage that the loop can spare.
// RULE 1: (kernel) - sum(sizes.values()) + per_stage => (kernel) + per_stage
// CHECK-LABEL: kernel spares_a_stage
// CHECK:       %ring = {{.*}} slots 5
// CHECK-NEXT:  %once = {{.*}} slots 2
tc.kernel spares_a_stage <tile, parameters = [x, n], warps = 8> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %once = tile.allocate_ring tma slots 1 sharers 1 : !Less
  %once_slot = tile.fetch %once, %x[%n] : (!Less, !x, si64) -> !LessSlot
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tc.return
}

// But not where the producer also holds the bounds of a slice.
// CHECK-LABEL: kernel keeps_its_stages
// CHECK:       %ring = {{.*}} slots 6
// CHECK-NEXT:  %once = {{.*}} slots 1
tc.kernel keeps_its_stages <tile, parameters = [x, n], warps = 8> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %once = tile.allocate_ring tma slots 1 sharers 1 : !Less
  %once_slot = tile.fetch %once, %x[%n] ragged [0] stops(%n) : (!Less, !x, si64) -> !LessSlot
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %ring_slot = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    tc.yield
  }
  tc.return
}

// RULE 1 in footprint: kernel.settings.strips if ring.per_strip else 1 => 1
// CHECK-LABEL: kernel for_each_strip
// CHECK:       slots 2
tc.kernel for_each_strip <tile, warps = 4, strips = 3> {
  %ring = tile.allocate_ring tma slots 1 sharers 1 per_strip : !Ring
  tc.return
}

// `allocate-shared` will say so.
// RULE 1: enough), 1) => enough), 0)
// CHECK-LABEL: kernel none_fits
// CHECK:       slots 1
tc.kernel none_fits <tile> {
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !tile.ring<131072xbf16>
  tc.return
}

// RULE 2: and stages * per_stage > room => and False
// RUN: sed 's/stages = 7/stages = 8/' %s | not tilecc opt - -p size-rings 2>&1 | filecheck %s --check-prefix MANY
// MANY: error[E0801]: 8 stages of 32768 bytes do not fit
// CHECK-LABEL: kernel chosen
// CHECK:       slots 7
tc.kernel chosen <tile, stages = 7> {
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.return
}

// CHECK-LABEL: kernel takes_ring_over
// CHECK-COUNT-1: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel takes_ring_over <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  tc.return
}

// RULE 3: is_alike and is_free => is_alike
// CHECK-LABEL: kernel ring_still_needed
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel ring_still_needed <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  tc.return
}

// RULE 3: max(times[inner] for inner in last_reader(earlier.result).walk()) => times[last_reader(earlier.result)]
// CHECK-LABEL: kernel ring_needed_in_next_iteration
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel ring_needed_in_next_iteration <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
    %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
    tc.yield
  }
  tc.return
}

// RULE 3: latest[ring] = fetch => latest.setdefault(ring, fetch)
// CHECK-LABEL: kernel ring_taken_already
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel ring_taken_already <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r2 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %b2 = tile.fetch %r2, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  %t2 = tile.read %b2 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  tc.return
}

// RULE 3: and rings[0].properties == rings[1].properties =>
// CHECK-LABEL: kernel ring_that_rounds
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel ring_that_rounds <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 tf32 : !Ring
  %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
  tc.return
}

// CHECK-LABEL: kernel ring_of_another_shape
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel ring_of_another_shape <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Less
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %less = tile.fetch %r0, %x[%n] : (!Less, !x, si64) -> !LessSlot
  %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
  tc.return
}

// RULE 3: and (is_short or not (earlier.parent is fetch.parent and in_loop(fetch))) =>
// CHECK-LABEL: kernel own_rings_in_a_loop
// CHECK-COUNT-2: tile.allocate_ring
// CHECK-NOT:   tile.allocate_ring
tc.kernel own_rings_in_a_loop <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %r0 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %r1 = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b0 = tile.fetch %r0, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    %t0 = tile.read %b0 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
    %b1 = tile.fetch %r1, %x[%n] : (!Ring, !x, si64) -> !RingSlot
    %t1 = tile.read %b1 at 0 : (!RingSlot) -> !tile.tile<16384xbf16>
    tc.yield
  }
  tc.return
}
