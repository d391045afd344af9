// RUN: tilecc opt %s -p plan-mma | filecheck %s

!x = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], aligned = true>
!T = !tile.tile<64x64xf16>
!Acc = !tile.tile<64x64xf32>
!Batch = !tile.tile<64x16x16xf16>
!Sums = !tile.tile<64x16x16xf32>

// CHECK-LABEL: kernel on_wgmma
// CHECK:       tile.mma {{.*}} on wgmma
tc.kernel on_wgmma <tile, parameters = [x, n, a, c], warps = 4> {
^bb0(%x: !x, %n: si64, %a: !T, %c: !Acc):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 1: not has_instruction or =>
// RULE 1: and dtype.bits == 16 =>
// CHECK-LABEL: kernel single_precision
// CHECK:       tile.mma %a, %b, %c on fma
tc.kernel single_precision <tile, parameters = [a, b, c], warps = 4> {
^bb0(%a: !Acc, %b: !Acc, %c: !Acc):
  %d = tile.mma %a, %b, %c : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

// RULE 1: dtype.is_float and dtype.bits == 16 => dtype.bits == 16
// CHECK-LABEL: kernel short_integers
// CHECK:       tile.mma {{.*}} on fma
tc.kernel short_integers <tile, parameters = [a, b, c], warps = 4> {
^bb0(%a: !tile.tile<64x64xsi16>, %b: !tile.tile<64x64xsi16>, %c: !tile.tile<64x64xsi32>):
  %d = tile.mma %a, %b, %c : (!tile.tile<64x64xsi16>, !tile.tile<64x64xsi16>, !tile.tile<64x64xsi32>) -> !tile.tile<64x64xsi32>
  tc.return
}

// RULE 1: or shape_of(op.a)[-1] * dtype.itemsize < MMA_DEPTH_BYTES =>
// CHECK-LABEL: kernel shallow
// CHECK:       tile.mma {{.*}} on fma
tc.kernel shallow <tile, parameters = [x, n, a, c], warps = 4> {
^bb0(%x: !x, %n: si64, %a: !tile.tile<64x8xf16>, %c: !Acc):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<8x64xf16> {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!tile.tile<64x8xf16>, !tile.tile<8x64xf16>, !Acc) -> !Acc
  tc.return
}

// RULE 2: unit, settings = kernel.target.matrix_unit, => unit, settings = "wgmma",
// CHECK-LABEL: kernel no_wgmma
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel no_wgmma <tile, parameters = [x, n, a, c], arch = sm_100, warps = 4> {
^bb0(%x: !x, %n: si64, %a: !T, %c: !Acc):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2: rows < WGMMA_ROWS or =>
// RULE 3: and not _obstacle(shape[::-1], kernel.warps) =>
// CHECK-LABEL: kernel few_rows
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel few_rows <tile, parameters = [x, n, a, c], warps = 4> {
^bb0(%x: !x, %n: si64, %a: !tile.tile<32x64xf16>, %c: !tile.tile<32x32xf32>):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<64x32xf16> {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!tile.tile<32x64xf16>, !tile.tile<64x32xf16>, !tile.tile<32x32xf32>) -> !tile.tile<32x32xf32>
  tc.return
}

// RULE 2: or columns < 8 =>
// CHECK-LABEL: kernel few_columns
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel few_columns <tile, parameters = [x, n, b, c], warps = 4> {
^bb0(%x: !x, %n: si64, %b: !tile.tile<64x4xf16>, %c: !tile.tile<128x4xf32>):
  %a = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<128x64xf16> {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!tile.tile<128x64xf16>, !tile.tile<64x4xf16>, !tile.tile<128x4xf32>) -> !tile.tile<128x4xf32>
  tc.return
}

// RULE 2: warps not in (4, 8, 16) or =>
// CHECK-LABEL: kernel half_a_group
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel half_a_group <tile, parameters = [x, n, a, c], warps = 2> {
^bb0(%x: !x, %n: si64, %a: !T, %c: !Acc):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2: or rows * columns < warps // WARP_GROUP * WGMMA_ROWS * 8 =>
// CHECK-LABEL: kernel too_many_groups
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel too_many_groups <tile, parameters = [x, n, b, c], warps = 8> {
^bb0(%x: !x, %n: si64, %b: !tile.tile<64x8xf16>, %c: !tile.tile<64x8xf32>):
  %a = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !tile.tile<64x8xf16>, !tile.tile<64x8xf32>) -> !tile.tile<64x8xf32>
  tc.return
}

// RULE 2: > (MOST_ACCUMULATORS_PER_THREAD if warps < 16 else 64) => > 1024
// CHECK-LABEL: kernel large_accumulator
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel large_accumulator <tile, parameters = [x, n, a, c], warps = 4> {
^bb0(%x: !x, %n: si64, %a: !tile.tile<128x64xf16>, %c: !tile.tile<128x256xf32>):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<64x256xf16> {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!tile.tile<128x64xf16>, !tile.tile<64x256xf16>, !tile.tile<128x256xf32>) -> !tile.tile<128x256xf32>
  tc.return
}

// RULE 2: if warps < 16 else 64 =>
// CHECK-LABEL: kernel large_for_sixteen_warps
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel large_for_sixteen_warps <tile, parameters = [x, n, a, c], warps = 16> {
^bb0(%x: !x, %n: si64, %a: !tile.tile<256x64xf16>, %c: !tile.tile<256x256xf32>):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<64x256xf16> {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!tile.tile<256x64xf16>, !tile.tile<64x256xf16>, !tile.tile<256x256xf32>) -> !tile.tile<256x256xf32>
  tc.return
}

// RULE 2: return "it is batched" => shape = (64, 64)
// CHECK-LABEL: kernel batched
// CHECK:       %d = tile.mma {{.*}} on wgmma
// CHECK-NEXT:  %e = tile.mma {{.*}} on mma_sync
tc.kernel batched <tile, parameters = [x, n, a, c, batch, sums], warps = 4> {
^bb0(%x: !x, %n: si64, %a: !T, %c: !Acc, %batch: !Batch, %sums: !Sums):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  %e = tile.mma %batch, %batch, %sums : (!Batch, !Batch, !Sums) -> !Sums
  tc.return
}

// RULE 4: and not kernel.target.has_f8 => and False
// CHECK-LABEL: kernel no_f8
// CHECK:       %[[A:.*]] = tc.cast %a {{.*}}xf16>
// CHECK-NEXT:  %[[B:.*]] = tc.cast %b
// CHECK-NEXT:  tile.mma %[[A]], %[[B]]
tc.kernel no_f8 <tile, parameters = [a, b, c], arch = sm_80, warps = 4> {
^bb0(%a: !tile.tile<64x64xf8E4M3FN>, %b: !tile.tile<64x64xf8E4M3FN>, %c: !Acc):
  %d = tile.mma %a, %b, %c : (!tile.tile<64x64xf8E4M3FN>, !tile.tile<64x64xf8E4M3FN>, !Acc) -> !Acc
  tc.return
}

// CHECK-LABEL: kernel bytes
// CHECK:       tile.mma %a, %b, %c on mma_sync
tc.kernel bytes <tile, parameters = [a, b, c], arch = sm_80, warps = 4> {
^bb0(%a: !tile.tile<64x64xsi8>, %b: !tile.tile<64x64xsi8>, %c: !tile.tile<64x64xsi32>):
  %d = tile.mma %a, %b, %c : (!tile.tile<64x64xsi8>, !tile.tile<64x64xsi8>, !tile.tile<64x64xsi32>) -> !tile.tile<64x64xsi32>
  tc.return
}

// RULE 4: and dtype_of(op.a).bits == 8 =>
// CHECK-LABEL: kernel bfloats
// CHECK-NOT:   tc.cast
tc.kernel bfloats <tile, parameters = [a, c], arch = sm_80, warps = 4> {
^bb0(%a: !tile.tile<64x64xbf16>, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!tile.tile<64x64xbf16>, !tile.tile<64x64xbf16>, !Acc) -> !Acc
  tc.return
}

// CHECK-LABEL: kernel has_f8
// CHECK-NOT:   tc.cast
tc.kernel has_f8 <tile, parameters = [a, c], arch = sm_89, warps = 4> {
^bb0(%a: !tile.tile<64x64xf8E5M2>, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!tile.tile<64x64xf8E5M2>, !tile.tile<64x64xf8E5M2>, !Acc) -> !Acc
  tc.return
}

!Low = !tile.tile<16x64xf16>
!LowAcc = !tile.tile<16x64xf32>

// RULE 3: if obstacle or (needs => if (needs
// CHECK-LABEL: kernel transposed
// CHECK:       %[[A:.*]] = tile.permute %b [1, 0]
// CHECK-NEXT:  %[[B:.*]] = tile.permute %a [1, 0]
// CHECK-NEXT:  tile.mma %[[A]], %[[B]], %c on wgmma {{.*}}transposed
tc.kernel transposed <tile, parameters = [a, b, c], warps = 4> {
^bb0(%a: !Low, %b: !T, %c: !LowAcc):
  %d = tile.mma %a, %b, %c : (!Low, !T, !LowAcc) -> !LowAcc
  tc.return
}

// RULE 3: best, not is_chained) => best, True)
// CHECK-LABEL: kernel chained
// CHECK-COUNT-2: on mma_sync
tc.kernel chained <tile, parameters = [a, b, c], warps = 4> {
^bb0(%a: !Low, %b: !T, %c: !LowAcc):
  %d = tile.mma %a, %b, %c : (!Low, !T, !LowAcc) -> !LowAcc
  %p = tc.cast %d : !LowAcc -> !Low
  %e = tile.mma %p, %b, %c : (!Low, !T, !LowAcc) -> !LowAcc
  tc.return
}

// RULE 3: is_decoded(op.b) or =>
// CHECK-LABEL: kernel second_operand_decoded
// CHECK:       tile.mma {{.*}} on wgmma {{.*}}transposed
tc.kernel second_operand_decoded <tile, parameters = [x, n, c], warps = 4> {
^bb0(%x: !x, %n: si64, %c: !Acc):
  %a = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %b = tc.apply neg %a : !T -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// CHECK-LABEL: kernel tf32
// CHECK:       tile.mma %a, %a, %c precision tf32 on wgmma
tc.kernel tf32 <tile, parameters = [a, c], warps = 4> {
^bb0(%a: !Acc, %c: !Acc):
  %d = tile.mma %a, %a, %c precision tf32 : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

// RULE 2: "mma_sync" if kernel.has_spare_warps else unit => unit
// CHECK-LABEL: kernel spare_warps
// CHECK:       on mma_sync
tc.kernel spare_warps <simt, parameters = [a, c], declared_block = [160, 1, 1], warps = 4> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// CHECK-LABEL: kernel on_tcgen05
// CHECK:       tile.mma {{.*}} on tcgen05
tc.kernel on_tcgen05 <simt, parameters = [a, c], arch = sm_100a, block = [128, 1, 1], warps = 4> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 5: settings.cooperative or =>
// CHECK-LABEL: kernel cooperative
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel cooperative <simt, parameters = [a, c], arch = sm_100a, block = [128, 1, 1], warps = 4, cooperative = true> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 5: or settings.cluster > 1 =>
// CHECK-LABEL: kernel clustered
// CHECK:       tile.mma {{.*}} on mma_sync
tc.kernel clustered <simt, parameters = [a, c], arch = sm_100a, block = [128, 1, 1], warps = 4, cluster = 2> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c : (!T, !T, !Acc) -> !Acc
  tc.return
}

!Wide = !tile.tile<64x128xf8E4M3FN>
!Short = !tile.tile<64x64xf8E4M3FN>
!WideSums = !tile.tile<64x128xf32>
!RowScales = !tile.tile<64x2xf8E8M0FNU>
!ColumnScales = !tile.tile<128x2xf8E8M0FNU>

// RULE 6: if shape_of(op.result)[0] < 128: => if False:
// RULE 6: or _obstacle(Product.of(op, kernel.warps).shape, kernel.warps) =>
// RUN: sed 's/arch = sm_100a, warps = 8/arch = sm_100a, warps = 2/' %s | not tilecc opt - -p plan-mma 2>&1 | filecheck %s --check-prefix FEW
// FEW: error[E0801]: tensor cores cannot scale
// CHECK-LABEL: kernel scaled
// CHECK:       tile.mma {{.*}} scales %t, %s on tcgen05 transposed
tc.kernel scaled <tile, parameters = [a, b, c, s, t], arch = sm_100a, warps = 8> {
^bb0(%a: !Short, %b: !Wide, %c: !WideSums, %s: !RowScales, %t: !ColumnScales):
  %d = tile.mma %a, %b, %c scales %s, %t : (!Short, !Wide, !WideSums, !RowScales, !ColumnScales) -> !WideSums
  tc.return
}
