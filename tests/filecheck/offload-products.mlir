// RUN: tilecc opt %s -p offload-products | filecheck %s

!x = !tc.array<tensor, f16, [N]>
!Ring = !tile.ring<128x128xf16, offsets = []>
!Buffer = !tile.buffer<128x128xf16, offsets = []>
!T = !tile.tile<128x128xf16>
!Acc = !tile.tile<128x128xf32>
!Scales = !tile.tile<128x4xf8E8M0FNU, registers = [[0, 1], [0, 2], [32, 0], [64, 0]], lanes = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warps = [[0, 0], [0, 0], [0, 0]]>

// CHECK-LABEL: kernel offloaded
// CHECK:       %[[SUMS:.*]] = tile.allocate_sums slots 2 {{.*}}tensor_memory<256>
// CHECK-NEXT:  tile.allocate_ring {{.*}} for multiplier
// CHECK:       tc.for %n to %n step %n : si64, si64, si64 {
// CHECK:       tile.accumulate %b, %b onto %[[SUMS]]
// CHECK:       }
// CHECK-NEXT:  tile.collect %[[SUMS]]
tc.kernel offloaded <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 1: loop_obstacle(loop) or =>
// CHECK-LABEL: kernel may_leave
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel may_leave <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    tc.if %flag : i1 { tc.return } else { tc.yield }
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 1: set(products) != set(find(loop, tile.MmaOp)) or =>
// CHECK-LABEL: kernel beside_another
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel beside_another <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %t = tc.constant 1.0 : !T
    %other = tile.mma %t, %t, %start on mma_sync : (!T, !T, !Acc) -> !Acc
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: and constant_of(loop.inits[slot]) == 0 =>
// CHECK-LABEL: kernel starts_at_one
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel starts_at_one <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 1.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// CHECK-LABEL: kernel read_meanwhile
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel read_meanwhile <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    tc.print [#tc.word a, #tc.word b] %acc : !Acc
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 3: and not staging.is_copied(op) =>
// CHECK-LABEL: kernel by_cp_async
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel by_cp_async <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 3: or not any(defined_in(buffer, loop) for buffer in buffers) =>
// CHECK-LABEL: kernel fetched_before
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel fetched_before <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 3: set(readers(each)) <= set(products) => True
// CHECK-LABEL: kernel also_read
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel also_read <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %t = tile.read %b at 0 : (!Buffer) -> !T
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

!e = !tc.array<tensor, f8E8M0FNU, [N, N]>
!w = !tc.array<atomic, f8E8M0FNU, [N, N]>
!ScaleRing = !tile.ring<128x4xf8E8M0FNU, offsets = []>
!ScaleSlot = !tile.buffer<128x4xf8E8M0FNU, offsets = []>
!Turned = !tile.tile<128x4xf8E8M0FNU, registers = [[1, 0], [2, 0], [32, 0], [64, 0]], lanes = [[0, 1], [0, 2], [4, 0], [8, 0], [16, 0]], warps = [[0, 0], [0, 0], [0, 0]]>
!Wide = !tile.tile<128x8xf8E8M0FNU, registers = [[0, 1], [0, 2], [0, 4], [32, 0], [64, 0]], lanes = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warps = [[0, 0], [0, 0], [0, 0]]>

// RULE 5: staging.ring_of(fetch.ring).reader = Word("scaler") => pass
// CHECK-LABEL: kernel scaled
// CHECK:       tile.allocate_sums slots 2
// CHECK-NEXT:  %[[SCALES:.*]] = tile.allocate_scales slots 4 {{.*}}tensor_memory<32>
// CHECK:       %own = tile.allocate_ring {{.*}} for scaler
// CHECK:       tile.supply %s, %s into %[[SCALES]]
// CHECK-NEXT:  tile.accumulate {{.*}} scales %[[SCALES]]
tc.kernel scaled <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %own = tile.allocate_ring tma slots 1 sharers 1 : !ScaleRing
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %slot = tile.fetch %own, %e[%n, %k] : (!ScaleRing, !e, si64, si64) -> !ScaleSlot
    %s = tile.read %slot at 0 : (!ScaleSlot) -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4: or scaling.obstacle =>
// RULE 4 in scaling: is_tensor_load(op) => isinstance(op, tile.LoadOp)
// CHECK-LABEL: kernel writable_scales
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel writable_scales <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %s = tile.load %w[%n, %k : si64, si64] in !w -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4 in scaling: any(map(staging.is_copied, self.fetches)) => False
// CHECK-LABEL: kernel copied_scales
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel copied_scales <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %own = tile.allocate_ring cp_async slots 1 sharers 1 : !ScaleRing
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %slot = tile.fetch %own, %e[%n, %k] : (!ScaleRing, !e, si64, si64) -> !ScaleSlot
    %s = tile.read %slot at 0 : (!ScaleSlot) -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4 in scaling: not (is_rename(*layouts) or is_shuffle(*layouts)) => False
// CHECK-LABEL: kernel converted_scales
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel converted_scales <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %turned = tile.load %e[%n, %k : si64, si64] in !e -> !Turned
    %s = tile.convert %turned : (!Turned) -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4 in scaling: result_layout(op, layout_of(op.input)) is None => False
// CHECK-LABEL: kernel sliced_scales
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel sliced_scales <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %wide = tile.load %e[%n, %k : si64, si64] in !e -> !Wide
    %s = tile.slice %wide axis 1 start 1 step 1 : (!Wide) -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 5 in scaling: all(self._only_scales(op.result) for op in self.fetches) => True
// CHECK-LABEL: kernel scales_also_printed
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel scales_also_printed <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %own = tile.allocate_ring tma slots 1 sharers 1 : !ScaleRing
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %slot = tile.fetch %own, %e[%n, %k] : (!ScaleRing, !e, si64, si64) -> !ScaleSlot
    %s = tile.read %slot at 0 : (!ScaleSlot) -> !Scales
    tc.print [#tc.word a, #tc.word b] %s : !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 6: and room < 0 => and False
// RULE 6: room -= sum(_ring_columns(op, kernel.warps) for op in products) => pass
// CHECK-LABEL: kernel no_room_for_scales
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel no_room_for_scales <tile, parameters = [x, n, e, w], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %e: !e, %w: !w):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %s = tile.load %e[%n, %k : si64, si64] in !e -> !Scales
    %next = tile.mma %b, %b, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !Scales, !Scales) -> !Acc
    tc.yield %next : !Acc
  }
  %other = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %second = tile.mma %other, %other, %sum on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
  %third = tile.mma %other, %other, %sum on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
  %fourth = tile.mma %other, %other, %sum on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 6: 2 if more <= room else 1 => 2
// CHECK-LABEL: kernel crowded
// CHECK:       tile.allocate_sums slots 1
tc.kernel crowded <tile, parameters = [x, n, flag, s], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %n: si64, %flag: i1, %s: !Scales):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  %t = tc.constant 1.0 : !T
  %other = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %second = tile.mma %t, %other, %sum on tcgen05 : (!T, !Buffer, !Acc) -> !Acc
  %third = tile.mma %t, %other, %sum on tcgen05 : (!T, !Buffer, !Acc) -> !Acc
  tc.return
}

!F8Ring = !tile.ring<128x128xf8E5M2, offsets = []>
!F8 = !tile.buffer<128x128xf8E5M2, offsets = []>

// RULE 2: or not may_follow(op, chain[-1]) =>
// CHECK-LABEL: kernel two_kinds
// CHECK-NOT:   tile.accumulate
// CHECK:       %next = tile.mma
tc.kernel two_kinds <tile, parameters = [x, y, n], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %y: !tc.array<tensor, f8E5M2, [N]>, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %other = tile.allocate_ring tma slots 1 sharers 1 : !F8Ring
  %start = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %start : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %e = tile.fetch %other, %y[%n] : (!F8Ring, !tc.array<tensor, f8E5M2, [N]>, si64) -> !F8
    %first = tile.mma %b, %b, %acc on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    %next = tile.mma %e, %e, %first on tcgen05 : (!F8, !F8, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}
