// RUN: tilecc opt %s -p join-fetches | filecheck %s

!x = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], aligned = true>
!Ring8 = !tile.ring<8x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512], swizzle = 128>
!Slot8 = !tile.buffer<8x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512], swizzle = 128>
!B8 = !tile.buffer<64x8xf16, offsets = [128, 256, 512, 2, 4, 8, 16, 32, 64], swizzle = 128>
!C8 = !tile.tile<64x8xf32>
!Ring32 = !tile.ring<32x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], swizzle = 128>
!Slot32 = !tile.buffer<32x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], swizzle = 128>
!B32 = !tile.buffer<64x32xf16, offsets = [128, 256, 512, 1024, 2048, 2, 4, 8, 16, 32, 64], swizzle = 128>
!C32 = !tile.tile<64x32xf32>
!Ring64 = !tile.ring<64x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096], swizzle = 128>
!Slot64 = !tile.buffer<64x64xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096], swizzle = 128>
!B64 = !tile.buffer<64x64xf16, offsets = [128, 256, 512, 1024, 2048, 4096, 2, 4, 8, 16, 32, 64], swizzle = 128>
!C64 = !tile.tile<64x64xf32>

// RULE 1: first_column += part.columns => pass
// CHECK-LABEL: kernel joined
// CHECK:       copied [96, 64]
// CHECK:       tile.fetch
// CHECK-NOT:   tile.fetch
// CHECK:       on wgmma from 0
// CHECK-NOT:   tile.fetch
// CHECK:       on wgmma from 64
tc.kernel joined <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// RULE 1: ends == [*map(forms.of, second.indices)] and =>
// CHECK-LABEL: kernel overlapping
// CHECK-NOT:   copied
tc.kernel overlapping <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%n, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// RULE 1: second.array, => first.array,
// CHECK-LABEL: kernel other_array
// CHECK-NOT:   copied
tc.kernel other_array <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %y[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// RULE 1: second.parent, => first.parent,
// CHECK-LABEL: kernel other_block
// CHECK-NOT:   copied
tc.kernel other_block <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  tc.if %flag : i1 {
    %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
    %b2 = tile.view %second : (!Slot32) -> !B32
    %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
    tc.print [#tc.word a, #tc.word b] %d2 : !C32
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}

// RULE 2: ends == [*map(forms.of, second.indices)] => ends[0] == forms.of(second.indices[0])
// CHECK-LABEL: kernel other_depth
// CHECK-NOT:   copied
tc.kernel other_depth <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %next] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// RULE 2: part.columns < last.columns < => last.columns <
// CHECK-LABEL: kernel as_wide
// CHECK-NOT:   copied
tc.kernel as_wide <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C64, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b2 = tile.view %second : (!Slot64) -> !B64
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d2 : !C64
  tc.return
}

// RULE 2: or shape_of(product.b)[1] < LEAST_COLUMNS =>
// CHECK-LABEL: kernel too_narrow
// CHECK-NOT:   copied
tc.kernel too_narrow <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C8, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring8
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring8, !x, si64, si64) -> !Slot8
  %b2 = tile.view %second : (!Slot8) -> !B8
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B8, !C8) -> !C8
  tc.print [#tc.word a, #tc.word b] %d2 : !C8
  tc.return
}

// RULE 3: (part.product.a, => (last.product.a,
// CHECK-LABEL: kernel other_first_operand
// CHECK-NOT:   copied
tc.kernel other_first_operand <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %other, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// CHECK-LABEL: kernel read_too
// CHECK-NOT:   copied
tc.kernel read_too <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  %again = tile.mma %a, %b2, %d2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %again : !C32
  tc.return
}

// RULE 4: shape_of(product.a)[0] * WARP_GROUP < warps * WGMMA_ROWS => False
// CHECK-LABEL: kernel columns_shared_out
// CHECK-NOT:   copied
tc.kernel columns_shared_out <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 8> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}

// CHECK-LABEL: kernel ring_used_again
// CHECK-NOT:   copied
tc.kernel ring_used_again <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  %lone = tile.fetch %narrow, %y[%n, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  tc.return
}

// So many warps would start with 72 registers.
// RULE 5: if sum(each.columns for each in run) <= room =>
// CHECK-LABEL: kernel too_wide
// CHECK-NOT:   copied
tc.kernel too_wide <tile, parameters = [x, y, a, other, c1, c2, n, flag], warps = 4, strips = 6> {
^bb0(%x: !x, %y: !x, %a: !Slot64, %other: !Slot64, %c1: !C64, %c2: !C32, %n: si64, %flag: i1):
  %wide = tile.allocate_ring tma slots 1 sharers 1 : !Ring64
  %narrow = tile.allocate_ring tma slots 1 sharers 1 : !Ring32
  %step = tc.constant 64 : si64
  %next = tc.apply add %n, %step : si64, si64 -> si64
  %first = tile.fetch %wide, %x[%n, %n] : (!Ring64, !x, si64, si64) -> !Slot64
  %b1 = tile.view %first : (!Slot64) -> !B64
  %d1 = tile.mma %a, %b1, %c1 on wgmma : (!Slot64, !B64, !C64) -> !C64
  tc.print [#tc.word a, #tc.word b] %d1 : !C64
  %second = tile.fetch %narrow, %x[%next, %n] : (!Ring32, !x, si64, si64) -> !Slot32
  %b2 = tile.view %second : (!Slot32) -> !B32
  %d2 = tile.mma %a, %b2, %c2 on wgmma : (!Slot64, !B32, !C32) -> !C32
  tc.print [#tc.word a, #tc.word b] %d2 : !C32
  tc.return
}
