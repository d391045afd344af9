// RUN: tilecc opt %s -p expand-scales | filecheck %s

!Bytes = !tile.tile<128x128xui8>
!F8 = !tile.tile<128x128xf8E4M3FN>
!T = !tile.tile<128x128xbf16>
!Acc = !tile.tile<128x128xf32>
!Scales = !tile.tile<128x4xf8E8M0FNU>

// CHECK-LABEL: kernel as_they_are
// CHECK:       %[[ONES:.*]] = tc.constant 1.0 : !tile.tile<128x4xf8E8M0FNU>
// CHECK-NEXT:  tile.mma %x, %x, %c scales %s, %[[ONES]]
tc.kernel as_they_are <tile, parameters = [x, s, c], arch = sm_100a> {
^bb0(%x: !F8, %s: !Scales, %c: !Acc):
  %a = tile.dequantize %x scales %s axis 1 : (!F8, !Scales) -> !T
  %b = tile.dequantize %x axis 0 : (!F8) -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}

// RULE 1: and kernel.target.matrix_unit == "tcgen05" =>
// CHECK-LABEL: kernel hopper
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel hopper <tile, parameters = [x, y, s, c], arch = sm_90a> {
^bb0(%x: !F8, %y: !F8, %s: !Scales, %c: !Acc):
  %a = tile.dequantize %x scales %s axis 1 : (!F8, !Scales) -> !T
  %b = tile.dequantize %y axis 0 : (!F8) -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}

// RULE 1: not in (f4e2m1, f8e4m3, f8e5m2) => is None
// CHECK-LABEL: kernel integers
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel integers <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !Bytes, %y: !Bytes, %s: !Scales, %c: !Acc):
  %a = tile.dequantize %x scales %s axis 1 : (!Bytes, !Scales) -> !T
  %b = tile.dequantize %y axis 0 : (!Bytes) -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}

// RULE 1: dtype_of(side.scales) is not f8e8m0 => False
// CHECK-LABEL: kernel signed_scales
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel signed_scales <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !F8, %y: !F8, %s: !tile.tile<128x4xf8E4M3FN>, %c: !Acc):
  %a = tile.dequantize %x scales %s axis 1 : (!F8, !tile.tile<128x4xf8E4M3FN>) -> !T
  %b = tile.dequantize %y axis 0 : (!F8) -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}

// RULE 2: (SHORT_RUN if _stay_packed(sides) else RUN) => SHORT_RUN
// CHECK-LABEL: kernel short_runs
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel short_runs <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !F8, %y: !F8, %s: !tile.tile<128x8xf8E8M0FNU>, %c: !Acc):
  %a = tile.dequantize %x scales %s axis 1 : (!F8, !tile.tile<128x8xf8E8M0FNU>) -> !T
  %b = tile.dequantize %y axis 0 : (!F8) -> !T
  %d = tile.mma %a, %b, %c : (!T, !T, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}

// RULE 3: or any(size & size - 1 for size in (*shape, depth)) =>
// CHECK-LABEL: kernel any_size
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel any_size <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !tile.tile<128x32xf8E4M3FN>, %y: !tile.tile<32x96xf8E4M3FN>, %s: !tile.tile<128x1xf8E8M0FNU>, %c: !tile.tile<128x96xf32>):
  %a = tile.dequantize %x scales %s axis 1 : (!tile.tile<128x32xf8E4M3FN>, !tile.tile<128x1xf8E8M0FNU>) -> !tile.tile<128x32xbf16>
  %b = tile.dequantize %y axis 0 : (!tile.tile<32x96xf8E4M3FN>) -> !tile.tile<32x96xbf16>
  %d = tile.mma %a, %b, %c : (!tile.tile<128x32xbf16>, !tile.tile<32x96xbf16>, !tile.tile<128x96xf32>) -> !tile.tile<128x96xf32>
  tc.print [#tc.word a, #tc.word b] %d : !tile.tile<128x96xf32>
  tc.return
}

// RULE 3: max(shape) < 128 or =>
// CHECK-LABEL: kernel small
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel small <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !tile.tile<64x32xf8E4M3FN>, %y: !tile.tile<32x64xf8E4M3FN>, %s: !tile.tile<64x1xf8E8M0FNU>, %c: !tile.tile<64x64xf32>):
  %a = tile.dequantize %x scales %s axis 1 : (!tile.tile<64x32xf8E4M3FN>, !tile.tile<64x1xf8E8M0FNU>) -> !tile.tile<64x32xbf16>
  %b = tile.dequantize %y axis 0 : (!tile.tile<32x64xf8E4M3FN>) -> !tile.tile<32x64xbf16>
  %d = tile.mma %a, %b, %c : (!tile.tile<64x32xbf16>, !tile.tile<32x64xbf16>, !tile.tile<64x64xf32>) -> !tile.tile<64x64xf32>
  tc.print [#tc.word a, #tc.word b] %d : !tile.tile<64x64xf32>
  tc.return
}

// RULE 3: or min(shape) < 16 =>
// CHECK-LABEL: kernel narrow
// CHECK:       tc.apply mul {{.*}}bf16>
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel narrow <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !tile.tile<128x32xf8E4M3FN>, %y: !tile.tile<32x8xf8E4M3FN>, %s: !tile.tile<128x1xf8E8M0FNU>, %c: !tile.tile<128x8xf32>):
  %a = tile.dequantize %x scales %s axis 1 : (!tile.tile<128x32xf8E4M3FN>, !tile.tile<128x1xf8E8M0FNU>) -> !tile.tile<128x32xbf16>
  %b = tile.dequantize %y axis 0 : (!tile.tile<32x8xf8E4M3FN>) -> !tile.tile<32x8xbf16>
  %d = tile.mma %a, %b, %c : (!tile.tile<128x32xbf16>, !tile.tile<32x8xbf16>, !tile.tile<128x8xf32>) -> !tile.tile<128x8xf32>
  tc.print [#tc.word a, #tc.word b] %d : !tile.tile<128x8xf32>
  tc.return
}

// RULE 3: MMA_DEPTH_BYTES << _stay_packed(sides) => MMA_DEPTH_BYTES
// CHECK-LABEL: kernel shallow
// CHECK:       tile.mma %{{[0-9a-z]+}}, %{{[0-9a-z]+}}, %c :
tc.kernel shallow <tile, parameters = [x, y, s, c], arch = sm_100a> {
^bb0(%x: !tile.tile<128x16xui8>, %y: !tile.tile<16x128xui8>, %s: !tile.tile<128x1xf8E8M0FNU>, %c: !Acc):
  %a = tile.dequantize %x kind f4e2m1 scales %s axis 1 : (!tile.tile<128x16xui8>, !tile.tile<128x1xf8E8M0FNU>) -> !tile.tile<128x32xbf16>
  %b = tile.dequantize %y kind f4e2m1 axis 0 : (!tile.tile<16x128xui8>) -> !tile.tile<32x128xbf16>
  %d = tile.mma %a, %b, %c : (!tile.tile<128x32xbf16>, !tile.tile<32x128xbf16>, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %d : !Acc
  tc.return
}
