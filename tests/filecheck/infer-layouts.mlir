// RUN: tilecc opt %s -p infer-layouts | filecheck %s

!x = !tc.array<disjoint, f32, [M, N], strides = [aligned, unit], aligned = true>
!columns = !tc.array<disjoint, f32, [M, N], strides = [unit, aligned], aligned = true>
!T = !tile.tile<32x32xf32>

// In one warp, a box of `x` has its lanes along axis 1, and a box of `columns` along axis 0.

// A transpose is a rename, so the two terms differ.
// RULE 1: if self.chosen.get(value) == layout: => if value in self.chosen:
// RULE 2 in layouts: return result.renamed({new: old for old, new in names.items()}) => return result
// CHECK-LABEL: kernel elementwise
// CHECK:       %turned = tile.permute %rows [1, 0] : ({{.*}}lanes = {{..}}0, 1], [0, 2],{{.*}} -> {{.*}}lanes = {{..}}1, 0], [2, 0],
// CHECK-NEXT:  %[[SAME:.*]] = tile.convert %turned {{.*}} -> {{.*}}lanes = {{..}}0, 1], [0, 2],
// CHECK-NEXT:  tc.apply add %rows, %[[SAME]]
tc.kernel elementwise <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %turned = tile.permute %rows [1, 0] : (!T) -> !T
  %sum = tc.apply add %rows, %turned : !T, !T -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// CHECK-LABEL: kernel stores_by_rows
// CHECK:       %[[SAME:.*]] = tile.convert %turned
// CHECK-NEXT:  tile.store {{.*}} = %[[SAME]]
tc.kernel stores_by_rows <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %turned = tile.permute %rows [1, 0] : (!T) -> !T
  tile.store %x[%n, %n : si64, si64] = %turned : !T in !x
  tc.return
}

// RULE 2 in layouts: tile.BroadcastOp | tile.CatOp): => tile.CatOp):
// CHECK-LABEL: kernel broadcast
// CHECK:       tile.broadcast {{.*}} : (!tile.tile<32x1xf32, {{.*}}lanes = {{..}}0, 0], [0, 0],{{.*}} -> {{.*}}lanes = {{..}}0, 1], [0, 2],
tc.kernel broadcast <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %column = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<32x1xf32>
  %wide = tile.broadcast %column : (!tile.tile<32x1xf32>) -> !T
  %sum = tc.apply add %rows, %wide : !T, !T -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// RULE 2 in layouts: tile.BroadcastOp | tile.CatOp): => tile.BroadcastOp):
// CHECK-LABEL: kernel cat
// CHECK:       tile.cat {{.*}} : (!tile.tile<32x16xf32, {{.*}}lanes = {{..}}0, 1], [0, 2], [0, 4], [0, 8], [0, 0]{{..}}
tc.kernel cat <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %half = tile.load %x[%n, %n : si64, si64] in !x -> !tile.tile<32x16xf32>
  %whole = tile.cat %half, %half axis 1 : (!tile.tile<32x16xf32>, !tile.tile<32x16xf32>) -> !T
  %sum = tc.apply add %rows, %whole : !T, !T -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// Both sums of rows would get the layout of the one that is met first.
// RULE 3: result_layout(op, layout) or self.chosen[result] => self.chosen[result]
// CHECK-LABEL: kernel reductions
// CHECK:       } : ({{.*}}lanes = {{..}}0, 1], [0, 2],{{.*}} -> {{.*}}lanes = {{..}}0, 0], [0, 0],
// CHECK:       } : ({{.*}}lanes = {{..}}1, 0], [2, 0],{{.*}} -> {{.*}}lanes = {{..}}1, 0], [2, 0],
tc.kernel reductions <tile, parameters = [x, columns, n], warps = 1> {
^bb0(%x: !x, %columns: !columns, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %other = tile.load %columns[%n, %n : si64, si64] in !columns -> !T
  %first = tile.reduce %rows axis 1 {
  ^bb1(%a: f32, %b: f32):
    tc.yield %a : f32
  } : (!T) -> !tile.tile<32x1xf32>
  %second = tile.reduce %other axis 1 {
  ^bb1(%a: f32, %b: f32):
    tc.yield %a : f32
  } : (!T) -> !tile.tile<32x1xf32>
  %sum = tc.apply add %first, %second : !tile.tile<32x1xf32>, !tile.tile<32x1xf32> -> !tile.tile<32x1xf32>
  tc.print [#tc.word a, #tc.word b] %sum : !tile.tile<32x1xf32>
  tc.return
}

// The first warp holds all the even rows, and the result is laid out afresh.
// RULE 3 in layouts: all(base in names for base in source.warps if base) and =>
// CHECK-LABEL: kernel slice_from_other_warps
// CHECK:       tile.slice {{.*}} -> {{.*}}warps = {{..}}1, 0]]>
tc.kernel slice_from_other_warps <tile, parameters = [x, n], warps = 2> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %even = tile.slice %rows axis 0 start 0 step 2 : (!T) -> !tile.tile<16x32xf32>
  tc.print [#tc.word a, #tc.word b] %even : !tile.tile<16x32xf32>
  tc.return
}

// The result is laid out afresh.
// RULE 3 in layouts: slice_start(op) & b for b in names => False for b in names
// CHECK-LABEL: kernel unaligned_slice
// CHECK:       tile.slice {{.*}} -> {{.*}}lanes = {{..}}0, 1], [0, 2],
tc.kernel unaligned_slice <tile, parameters = [columns, n], warps = 1> {
^bb0(%columns: !columns, %n: si64):
  %other = tile.load %columns[%n, %n : si64, si64] in !columns -> !T
  %middle = tile.slice %other axis 0 start 3 step 1 : (!T) -> !tile.tile<16x32xf32>
  tc.print [#tc.word a, #tc.word b] %middle : !tile.tile<16x32xf32>
  tc.return
}

!Half = !tile.tile<32x32xf16>
!Buffer = !tile.buffer<32x32xf16, offsets = []>

// RULE 4: (self.chosen[op.result], *scales) => (self._own([op.accumulator]), *scales)
// RULE 4: return a | dict( => return dict(
// CHECK-LABEL: kernel products
// CHECK:       %[[A:.*]] = tile.convert %narrow {{.*}} -> !tile.tile<32x32xf16, registers = {{..}}0, 1], [8, 0], [0, 8], [0, 16], [16, 0]],
// CHECK:       %sum = tile.mma %[[A]], %b, {{.*}}, !tile.tile<32x32xf32, [[LAYOUT:.*]]>) -> !tile.tile<32x32xf32, [[LAYOUT]]>
tc.kernel products <tile, parameters = [b], warps = 1> {
^bb0(%b: !Buffer):
  %zeros = tc.constant 0.0 : !T
  %rows = tile.mma %b, %b, %zeros on mma_sync : (!Buffer, !Buffer, !T) -> !T
  %turned = tile.permute %rows [1, 0] : (!T) -> !T
  %narrow = tc.cast %turned : !T -> !Half
  %sum = tile.mma %narrow, %b, %turned on mma_sync : (!Half, !Buffer, !T) -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// RULE 5: {position: self.chosen[target] for position, target in flows(op) if is_tile(target)} => {}
// CHECK-LABEL: kernel carried
// CHECK:       %[[SAME:.*]] = tile.convert %turned
// CHECK-NEXT:  tc.yield %[[SAME]]
tc.kernel carried <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %first = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %last = tc.for %n to %n step %n : si64, si64, si64 carry %first : !T -> !T {
  ^bb1(%k: si64, %rows: !T):
    %turned = tile.permute %rows [1, 0] : (!T) -> !T
    tc.yield %turned : !T
  }
  tc.print [#tc.word a, #tc.word b] %last : !T
  tc.return
}

// CHECK-LABEL: kernel breaks_in_another_layout
// CHECK:       tile.convert
// CHECK:       tc.break
tc.kernel breaks_in_another_layout <tile, parameters = [x, columns, n], warps = 4> {
^bb0(%x: !x, %columns: !columns, %n: si64):
  %first = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %last = tc.for %n to %n step %n : si64, si64, si64 carry %first : !T label iterations -> !T {
  ^bb1(%k: si64, %rows: !T):
    %other = tile.load %columns[%n, %n : si64, si64] in !columns -> !T
    tc.break iterations %other : !T
  }
  tc.return
}

// RULE 6: user.parent if recompute else None => None
// CHECK-LABEL: kernel recomputes
// CHECK-NOT:   tile.convert
// CHECK:       tc.if
// CHECK-NEXT:  tc.constant 1.0 : {{.*}}lanes = {{..}}0, 1], [0, 2],
// CHECK:       } else {
// CHECK:       tc.constant 1.0 : {{.*}}lanes = {{..}}0, 1], [0, 2],
// CHECK:       tc.constant 1.0 : {{.*}}lanes = {{..}}1, 0], [2, 0],
tc.kernel recomputes <tile, parameters = [x, columns, n, flag], warps = 1> {
^bb0(%x: !x, %columns: !columns, %n: si64, %flag: i1):
  %ones = tc.constant 1.0 : !T
  tc.if %flag : i1 {
    tile.store %x[%n, %n : si64, si64] = %ones : !T in !x
    tc.yield
  } else { tc.yield }
  tile.store %x[%n, %n : si64, si64] = %ones : !T in !x
  tile.store %columns[%n, %n : si64, si64] = %ones : !T in !columns
  tc.return
}

// RULE 6: Builder.after_value(value).value => Builder.before(user).value
// RULE 6 in layouts: self.recomputable.get(value, RECOMPUTE_DEPTH) => self.recomputable.get(value, 0)
// CHECK-LABEL: kernel converts_once
// CHECK:       %negated = tc.apply neg
// CHECK-NEXT:  tile.convert %negated
// CHECK-NEXT:  tc.if
// CHECK-NOT:   tile.convert
tc.kernel converts_once <tile, parameters = [x, columns, n, flag], warps = 4> {
^bb0(%x: !x, %columns: !columns, %n: si64, %flag: i1):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %negated = tc.apply neg %rows : !T -> !T
  tc.if %flag : i1 {
    tile.store %columns[%n, %n : si64, si64] = %negated : !T in !columns
    tc.yield
  } else { tc.yield }
  tile.store %columns[%n, %n : si64, si64] = %negated : !T in !columns
  tc.return
}

// Four neighbours along k share a register, where the accumulator has two.
// CHECK-LABEL: kernel bytes
// CHECK:       tile.mma {{.*}} : (!tile.tile<32x32xsi8, registers = {{..}}0, 1], [0, 2], [8, 0],
tc.kernel bytes <tile, parameters = [b], warps = 1> {
^bb0(%b: !tile.buffer<32x32xsi8, offsets = []>):
  %a = tc.constant 1 : !tile.tile<32x32xsi8>
  %zeros = tc.constant 0 : !tile.tile<32x32xsi32>
  %sum = tile.mma %a, %b, %zeros on mma_sync : (!tile.tile<32x32xsi8>, !tile.buffer<32x32xsi8, offsets = []>, !tile.tile<32x32xsi32>) -> !tile.tile<32x32xsi32>
  tc.print [#tc.word a, #tc.word b] %sum : !tile.tile<32x32xsi32>
  tc.return
}

// RULE 2: operand_layout(op, layout) if tiles(op.operands) else layout => layout
// CHECK-LABEL: kernel recomputes_through_a_transpose
// CHECK:       tile.permute {{.*}} : ({{.*}}lanes = {{..}}1, 0], [2, 0],{{.*}} -> {{.*}}lanes = {{..}}0, 1], [0, 2],
// CHECK-NOT:   tile.permute
tc.kernel recomputes_through_a_transpose <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %ones = tc.constant 1.0 : !T
  %turned = tile.permute %ones [1, 0] : (!T) -> !T
  tile.store %x[%n, %n : si64, si64] = %turned : !T in !x
  tc.return
}

// RULE 1: if isinstance(op, tc.PrintOp): => if False:
// CHECK-LABEL: kernel prints
// CHECK-NOT:   tile.convert
tc.kernel prints <tile, parameters = [x, columns, n], warps = 1> {
^bb0(%x: !x, %columns: !columns, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %other = tile.load %columns[%n, %n : si64, si64] in !columns -> !T
  tc.print [#tc.word a, #tc.word b, #tc.word c] %rows, %other : !T, !T
  tc.return
}

// CHECK-LABEL: kernel checks
// CHECK:       tc.check assert {{.*}}lanes = {{..}}0, 1], [0, 2],
tc.kernel checks <tile, warps = 1> {
  %holds = tc.constant true : !tile.tile<32x32xi1>
  tc.check assert %holds() always : !tile.tile<32x32xi1>
  tc.return
}

// The loop's result keeps the layout of what it carries, though another product wants it otherwise.
// RULE 5: if isinstance(op, tc.ForOp): => if False:
// CHECK-LABEL: kernel result_meets_another
// CHECK:       tc.yield
// CHECK:       tile.convert %last
tc.kernel result_meets_another <tile, parameters = [n, b], warps = 1> {
^bb0(%n: si64, %b: !Buffer):
  %zeros = tc.constant 0.0 : !T
  %last, %count = tc.for %n to %n step %n : si64, si64, si64 carry %zeros, %n : !T, si64 -> !T, si64 {
  ^bb1(%k: si64, %acc: !T, %before: si64):
    %next = tile.mma %b, %b, %acc on mma_sync : (!Buffer, !Buffer, !T) -> !T
    tc.print [#tc.word a, #tc.word b] %next : !T
    tc.yield %zeros, %k : !T, si64
  }
  %sum = tile.mma %b, %b, %last on fma : (!Buffer, !Buffer, !T) -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// RULE 2 in layouts: None if isinstance(op, tile.BroadcastOp) else source => source
// CHECK-LABEL: kernel reduces_and_broadcasts
// CHECK:       tile.broadcast {{.*}} -> !tile.tile<32x32xf32, {{.*}}lanes = {{..}}0, 1], [0, 2],
tc.kernel reduces_and_broadcasts <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %total = tile.reduce %rows axis 1 {
  ^bb1(%a: f32, %c: f32):
    tc.yield %a : f32
  } : (!T) -> !tile.tile<32x1xf32>
  %wide = tile.broadcast %total : (!tile.tile<32x1xf32>) -> !T
  tc.print [#tc.word a, #tc.word b] %wide : !T
  tc.return
}

// RULE 2 in layouts: .completed(shapes[1]) =>
// CHECK-LABEL: kernel doubles
// CHECK:       tile.cat {{.*}} -> !tile.tile<64x32xf32, registers = {{.*}}[32, 0]
tc.kernel doubles <tile, parameters = [b], warps = 1> {
^bb0(%b: !Buffer):
  %zeros = tc.constant 0.0 : !T
  %product = tile.mma %b, %b, %zeros on fma : (!Buffer, !Buffer, !T) -> !T
  %both = tile.cat %product, %product axis 0 : (!T, !T) -> !tile.tile<64x32xf32>
  tc.print [#tc.word a, #tc.word b] %both : !tile.tile<64x32xf32>
  tc.return
}

// CHECK-LABEL: kernel pairs_of_tiles
// CHECK:       %[[SAME:.*]] = tile.convert %
// CHECK:       tile.reduce {{.*}}%[[SAME]]
tc.kernel pairs_of_tiles <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !x, %n: si64):
  %rows = tile.load %x[%n, %n : si64, si64] in !x -> !T
  %turned = tile.permute %rows [1, 0] : (!T) -> !T
  %first, %second = tile.reduce %rows, %turned axis 1 {
  ^bb1(%p: f32, %q: f32, %r: f32, %t: f32):
    tc.yield %p, %q : f32, f32
  } : (!T, !T) -> (!tile.tile<32x1xf32>, !tile.tile<32x1xf32>)
  tc.print [#tc.word a, #tc.word b] %first : !tile.tile<32x1xf32>
  tc.return
}

!Tall = !tile.tile<128x32xf32>

// The four warps of a group share 64 rows.
// RULE 4 in mma_layouts: rows[: log2(self.height // 16)][-log2(WARP_GROUP) :] => []
// CHECK-LABEL: kernel warp_groups
// CHECK:       tile.mma {{.*}} -> {{.*}}warps = {{..}}16, 0], [32, 0], [64, 0]
tc.kernel warp_groups <tile, parameters = [a, b], warps = 8> {
^bb0(%a: !tile.buffer<128x32xf16, offsets = []>, %b: !Buffer):
  %zeros = tc.constant 0.0 : !Tall
  %sum = tile.mma %a, %b, %zeros on wgmma : (!tile.buffer<128x32xf16, offsets = []>, !Buffer, !Tall) -> !Tall
  tc.print [#tc.word a, #tc.word b] %sum : !Tall
  tc.return
}

!tensor = !tc.array<tensor, f32, [M, N], strides = [aligned, unit], aligned = true>
!Ring = !tile.ring<32x32xf32, offsets = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>
!Slot = !tile.buffer<32x32xf32, offsets = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>

// CHECK-LABEL: kernel private_ring
// CHECK:       tile.allocate_ring cp_async slots 1 sharers 1 private copied_as
tc.kernel private_ring <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !tensor, %n: si64):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  %slot = tile.fetch %ring, %x[%n, %n] : (!Ring, !tensor, si64, si64) -> !Slot
  %rows = tile.read %slot at 0 : (!Slot) -> !T
  tc.print [#tc.word a, #tc.word b] %rows : !T
  tc.return
}

// RULE 7: and not others =>
// CHECK-LABEL: kernel ring_read_twice
// CHECK:       tile.allocate_ring cp_async slots 1 sharers 1 copied_as
tc.kernel ring_read_twice <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !tensor, %n: si64):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  %slot = tile.fetch %ring, %x[%n, %n] : (!Ring, !tensor, si64, si64) -> !Slot
  %rows = tile.read %slot at 0 : (!Slot) -> !T
  %again = tile.read %slot at 0 : (!Slot) -> !T
  %sum = tc.apply add %rows, %again : !T, !T -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}

// RULE 7 in layouts: return is_dense and not => return not
// CHECK-LABEL: kernel ring_read_as_an_accumulator
// CHECK:       tile.allocate_ring cp_async slots 1 sharers 1 copied_as
tc.kernel ring_read_as_an_accumulator <tile, parameters = [x, n], warps = 1> {
^bb0(%x: !tensor, %n: si64):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  %slot = tile.fetch %ring, %x[%n, %n] : (!Ring, !tensor, si64, si64) -> !Slot
  %rows = tile.read %slot at 0 : (!Slot) -> !T
  %b = tile.stage %rows : (!T) -> !Slot
  %sum = tile.mma %b, %b, %rows precision tf32 on mma_sync : (!Slot, !Slot, !T) -> !T
  tc.print [#tc.word a, #tc.word b] %sum : !T
  tc.return
}
