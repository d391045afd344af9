// RUN: tilecc opt %s -p fetch-loads | tilecc opt - -p stage-operands | filecheck %s

!x = !tc.array<tensor, f16, [M, N], strides = [aligned, unit], aligned = true>
!bytes = !tc.array<tensor, si8, [M, N], strides = [aligned, unit], aligned = true>
!T = !tile.tile<64x64xf16>
!Acc = !tile.tile<64x64xf32>
!floats = !tc.array<tensor, f32, [M, N], strides = [aligned, unit], aligned = true>
!Bytes = !tile.tile<64x64xsi8>
!Sums = !tile.tile<64x64xsi32>

// RULE 1: if not origin.views: => if True:
// RULE 1 in operands: if isinstance(view, tile.PermuteOp): => if False:
// CHECK-LABEL: kernel transposed
// CHECK:       %[[BOX:.*]] = tile.fetch {{.*}} -> !tile.buffer<64x64xf16, offsets = [2, 4,
// CHECK:       %[[B:.*]] = tile.view %[[BOX]] {{.*}} -> !tile.buffer<64x64xf16, offsets = [128, 256,
// CHECK-NEXT:  tile.mma %{{.*}}, %[[B]]
tc.kernel transposed <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %box = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %b = tile.permute %box [1, 0] : (!T) -> !T
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 1: _may_leave_between(read, op): => False:
// RULE 1 in dataflow: isinstance(inner, tc.ReturnOp) or =>
// CHECK-LABEL: kernel leaves_before_product
// CHECK:       tile.stage %b
tc.kernel leaves_before_product <tile, parameters = [x, a, c, n, flag], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %flag: i1):
  %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  tc.if %flag : i1 { tc.return } else { tc.yield }
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 1: op.prev_op is not user => op is not user
// RULE 1 in dataflow: (isinstance(inner, tc.LabelledExit) and not op.is_ancestor(inner.destination)) => False
// CHECK-LABEL: kernel breaks_beside_product
// CHECK:       tile.stage %b
tc.kernel breaks_beside_product <tile, parameters = [x, a, c, n, flag], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64, %flag: i1):
  tc.for %n to %n step %n : si64, si64, si64 label iterations {
  ^bb1(%k: si64):
    %b = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    tc.if %flag : i1 {
      %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
      tc.break iterations
    } else { tc.yield }
    tc.yield
  }
  tc.return
}

// The rows of `b` run along n. Staged, they run along k, whose bases come first.
// RULE 1: if is_async(op) and not has_descriptor(operand, 1 - position): why = ( => if False: why = (
// RULE 1: placement = swizzled(shape_of(operand), 1 - position, dtype_of(operand).itemsize) => pass
// RULE 1 in mma_layouts: itemsize == 2 and =>
// CHECK-LABEL: kernel bytes_by_rows
// CHECK:       tile.stage %b {{.*}} offsets = [64, 128, 256, 512, 1024, 2048, 1, 2,
tc.kernel bytes_by_rows <tile, parameters = [bytes, a, c, n], warps = 4> {
^bb0(%bytes: !bytes, %a: !Bytes, %c: !Sums, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %bytes[%n, %n : si64, si64] in !bytes -> !Bytes {width = #tc.int 16}
    %d = tile.mma %a, %b, %c on wgmma : (!Bytes, !Bytes, !Sums) -> !Sums
    tc.yield
  }
  tc.return
}

// RULE 1 in mma_layouts: if not swizzle: return None => swizzle = swizzle or 16
// CHECK-LABEL: kernel rows_of_16_bytes
// CHECK:       tile.read
// CHECK:       tile.stage
// CHECK:       tile.mma
tc.kernel rows_of_16_bytes <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !tile.tile<64x8xf32>, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<64x8xf16> {width = #tc.int 8}
    %d = tile.mma %a, %b, %c on wgmma : (!T, !tile.tile<64x8xf16>, !tile.tile<64x8xf32>) -> !tile.tile<64x8xf32>
    tc.yield
  }
  tc.return
}

// The rows of the box are not those of the operand.
// RULE 1 in mma_layouts: and doubles(outer_at, swizzle): => :
// CHECK-LABEL: kernel reshaped
// CHECK:       tile.mma %a,
tc.kernel reshaped <tile, parameters = [x, b, c, n], warps = 4> {
^bb0(%x: !x, %b: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %box = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<32x128xf16> {width = #tc.int 8}
    %a = tile.reshape %box : (!tile.tile<32x128xf16>) -> !T
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 1 in mma_layouts: doubles(depth_at, itemsize) and =>
// CHECK-LABEL: kernel depth_interleaved
// CHECK:       tile.read
// CHECK:       tile.stage
// CHECK:       tile.mma
tc.kernel depth_interleaved <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %box = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %split = tile.reshape %box : (!T) -> !tile.tile<64x2x32xf16>
    %mixed = tile.permute %split [2, 1, 0] : (!tile.tile<64x2x32xf16>) -> !tile.tile<32x2x64xf16>
    %b = tile.reshape %mixed : (!tile.tile<32x2x64xf16>) -> !T
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 1 in mma_layouts: doubles(outer_at[:in_row], itemsize) and =>
// CHECK-LABEL: kernel columns_interleaved
// CHECK:       tile.read
// CHECK:       tile.stage
// CHECK:       tile.mma
tc.kernel columns_interleaved <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %box = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %split = tile.reshape %box : (!T) -> !tile.tile<64x2x32xf16>
    %mixed = tile.permute %split [0, 2, 1] : (!tile.tile<64x2x32xf16>) -> !tile.tile<64x32x2xf16>
    %b = tile.reshape %mixed : (!tile.tile<64x32x2xf16>) -> !T
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 1 in mma_layouts: and doubles(depth_at, swizzle) =>
// CHECK-LABEL: kernel rows_interleaved
// CHECK:       tile.read
// CHECK:       tile.stage
// CHECK:       tile.mma
tc.kernel rows_interleaved <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %box = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %split = tile.reshape %box : (!T) -> !tile.tile<2x32x64xf16>
    %mixed = tile.permute %split [1, 0, 2] : (!tile.tile<2x32x64xf16>) -> !tile.tile<32x2x64xf16>
    %b = tile.reshape %mixed : (!tile.tile<32x2x64xf16>) -> !T
    %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel reshaped_and_back
// CHECK:       tile.fetch
// CHECK:       tile.view
tc.kernel reshaped_and_back <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  %box = tile.load %x[%n, %n : si64, si64] in !x -> !T {width = #tc.int 8}
  %split = tile.reshape %box : (!T) -> !tile.tile<2x32x64xf16>
  %mixed = tile.permute %split [0, 1, 2] : (!tile.tile<2x32x64xf16>) -> !tile.tile<2x32x64xf16>
  %b = tile.reshape %mixed : (!tile.tile<2x32x64xf16>) -> !T
  %d = tile.mma %a, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// CHECK-LABEL: kernel rounded_by_tma
// CHECK:       %[[SLOT:.*]] = tile.fetch
// CHECK:       tile.mma %[[SLOT]],
tc.kernel rounded_by_tma <tile, parameters = [floats, c, n, pad], warps = 4> {
^bb0(%floats: !floats, %c: !Acc, %n: si64, %pad: f32):
  %b = tile.load %floats[%n, %n : si64, si64] in !floats -> !Acc {width = #tc.int 4}
  %d = tile.mma %b, %c, %c precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  tc.return
}

// RULE 1: is_async(op) and op.precision and not _is_rounded(operand) => False
// RULE 1: if op.precision and is_async(op) and not _is_rounded(operand): => if False:
// CHECK-LABEL: kernel rounded_in_registers
// CHECK:       %[[ROUNDED:.*]] = tc.apply round_to_tf32 %b
// CHECK:       tile.mma %[[ROUNDED]],
tc.kernel rounded_in_registers <tile, parameters = [floats, c, n, pad], warps = 4> {
^bb0(%floats: !floats, %c: !Acc, %n: si64, %pad: f32):
  %b = tile.load %floats[%n, %n : si64, si64] in !floats -> !Acc {width = #tc.int 4}
  %d = tile.mma %b, %c, %c precision tf32 on wgmma : (!Acc, !Acc, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %b : !Acc
  tc.return
}

// Only tensor cores take an operand from registers, and only the first.
// RULE 2: position == 0 and =>
// RULE 2: unit_of(op) == "fma" or =>
// RULE 2: comes_from_product(op.a) or => True or
// CHECK-LABEL: kernel from_a_product
// CHECK:       %[[A:.*]] = tile.stage %a
// CHECK-NEXT:  tile.mma %[[A]], %[[A]]
// CHECK:       %[[P:.*]] = tile.stage %p
// CHECK-NEXT:  %first = tile.mma %p,
// CHECK-NEXT:  %second = tile.mma %p, %[[P]]
// CHECK-NEXT:  %on_fmas = tile.mma %[[P]],
tc.kernel from_a_product <tile, parameters = [a, c], warps = 4> {
^bb0(%a: !T, %c: !Acc):
  %d = tile.mma %a, %a, %c on mma_sync : (!T, !T, !Acc) -> !Acc
  %p = tc.cast %d : !Acc -> !T
  %first = tile.mma %p, %a, %c on mma_sync : (!T, !T, !Acc) -> !Acc
  %second = tile.mma %p, %p, %c on mma_sync : (!T, !T, !Acc) -> !Acc
  %on_fmas = tile.mma %p, %a, %c on fma : (!T, !T, !Acc) -> !Acc
  tc.return
}

// RULE 2: or is_decoded(op.a) =>
// CHECK-LABEL: kernel decoded
// CHECK:       %[[B:.*]] = tile.stage %b
// CHECK:       tile.mma %b, %[[B]]
tc.kernel decoded <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !T, %c: !Acc, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %box = tile.load %x[%k, %n : si64, si64] in !x -> !T {width = #tc.int 8}
    %b = tc.apply neg %box : !T -> !T
    %d = tile.mma %b, %b, %c on wgmma : (!T, !T, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// RULE 2: or op.scales: => :
// CHECK-LABEL: kernel scaled
// CHECK:       tile.stage %p
// CHECK-NEXT:  %[[P:.*]] = tile.stage %p
// CHECK-NEXT:  tile.mma %[[P]],
tc.kernel scaled <tile, parameters = [a, c, s], arch = sm_100a, warps = 4> {
^bb0(%a: !T, %c: !Acc, %s: !tile.tile<64x2xf8E8M0FNU>):
  %d = tile.mma %a, %a, %c on mma_sync : (!T, !T, !Acc) -> !Acc
  %p = tc.cast %d : !Acc -> !Bytes
  %e = tile.mma %p, %p, %c scales %s, %s on tcgen05 : (!Bytes, !Bytes, !Acc, !tile.tile<64x2xf8E8M0FNU>, !tile.tile<64x2xf8E8M0FNU>) -> !Acc
  tc.return
}
