// RUN: tilecc opt %s -p lower-tiles | filecheck %s

!x = !tc.array<tensor, f32, [N], strides = [unit], aligned = true>
!out = !tc.array<disjoint, f32, [N], strides = [unit], aligned = true>
!halves = !tc.array<tensor, f16, [N], strides = [unit]>
!halves_out = !tc.array<disjoint, f16, [N], strides = [unit]>
!stepped = !tc.array<tensor, f16, [N]>
!sums = !tc.array<atomic, f32, [N]>

// One warp, with four neighbours in each thread.
!V = !tile.tile<128xf32, registers = [[1], [2]], lanes = [[4], [8], [16], [32], [64]], warps = []>
!Index = !tile.tile<128xsi64, registers = [[1], [2]], lanes = [[4], [8], [16], [32], [64]], warps = []>
!Mask = !tile.tile<128xi1, registers = [[1], [2]], lanes = [[4], [8], [16], [32], [64]], warps = []>
!Runs = !tile.tile<256xf16, registers = [[1], [2], [4]], lanes = [[8], [16], [32], [64], [128]], warps = []>
!RunsMask = !tile.tile<256xi1, registers = [[1], [2], [4]], lanes = [[8], [16], [32], [64], [128]], warps = []>
!Apart = !tile.tile<256xf16, registers = [[1], [2], [4]], lanes = [[8], [16], [128], [64], [32]], warps = []>
!Copied = !tile.tile<16xf32, registers = [], lanes = [[1], [2], [4], [8], [0]], warps = []>

// RULE 1 in global_memory: if axis not in self.inside: => if False:
// RULE 1 in global_memory: builder.apply("ge", at, 0), =>
// RULE 1 in global_memory: at, 0), below) => at, 0))
// RULE 1 in global_memory: self.fast in self.inside or => True or
// RULE 1 in global_memory: self.shape[self.fast])) => 0))
// RULE 1 in global_memory: mask, groups.inside, read) => mask, None, read)
// RULE 1 in global_memory: self._with_edge(vectors, groups, mask)) => mask)
// CHECK-LABEL: kernel clips
// CHECK:       tc.constant 128
// CHECK-NEXT:  %[[LAST:.*]] = tc.apply sub %[[N:[0-9]+]],
// CHECK-NEXT:  %[[ENDS_INSIDE:.*]] = tc.apply le %n, %[[LAST]]
// CHECK-NEXT:  tc.constant 3
// CHECK-NEXT:  tc.apply and %[[N]],
// CHECK:       %[[DIVIDES:.*]] = tc.apply eq
// CHECK-NEXT:  %[[WHOLE:.*]] = tc.apply or %[[ENDS_INSIDE]], %[[DIVIDES]]
// CHECK-NEXT:  tc.if %[[WHOLE]]
// CHECK:       %[[BELOW:.*]] = tc.apply lt %[[AT:[0-9]+]],
// CHECK:       %[[ABOVE:.*]] = tc.apply ge %[[AT]],
// CHECK-NEXT:  %[[INSIDE:.*]] = tc.apply and %[[ABOVE]], %[[BELOW]]
// CHECK:       simt.read {{.*}} width 4 mask %[[INSIDE]]
// CHECK:       } else {
// CHECK:       simt.read {{.*}} width 4 mask
// CHECK:       tc.if
// CHECK:       simt.read {{.*}} width 1 pad {{.*}} mask
tc.kernel clips <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %t = tile.load %x[%n : si64] in !x -> !V {width = #tc.int 4}
  tc.return
}

// RULE 1 in global_memory: builder.all_of(groups.inside, writer) => writer
// CHECK-LABEL: kernel clips_a_store
// CHECK:       %[[BELOW:.*]] = tc.apply lt
// CHECK:       %[[INSIDE:.*]] = tc.apply and %{{.*}}, %[[BELOW]]
// CHECK:       simt.write {{.*}} mask %[[INSIDE]]
tc.kernel clips_a_store <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  tile.store %out[%n : si64] = %t : !V in !out {width = #tc.int 4}
  tc.return
}

// RULE 2 in vectors: mask, "and", self.width - 1) => mask, "or", self.width - 1)
// RULE 2 in vectors: width <= self.constant_width: => True:
// RULE 2 in vectors: "prefix" if width <= self.prefix_width else "any" => "prefix"
// RULE 2 in vectors: builder.all_of(wanted, whole), None) => wanted, None)
// RULE 2 in vectors: builder.apply("and", self.by_runs(elements), self.each(cut)) => self.each(cut)
// RULE 2 in vectors: , builder.apply("not", whole)) => )
// CHECK-LABEL: kernel masked_store
// CHECK:       %[[MASK:.*]] = tc.apply lt
// CHECK:       simt.pick %[[MASK]] [2]
// CHECK:       simt.pick %[[MASK]] [3]
// CHECK-NEXT:  %[[WHOLE:.*]] = tc.apply and
// CHECK-NEXT:  simt.write {{.*}} width 4 {{.*}} mask %[[WHOLE]]
// CHECK:       tc.apply not %[[WHOLE]]
// CHECK-NEXT:  %[[CUT:.*]] = tc.apply and
// CHECK-NEXT:  tc.if %[[CUT]]
// CHECK-NEXT:  %[[LEFT:.*]] = tc.apply and %[[MASK]], %[[CUT]]
// CHECK:       simt.write {{.*}} width 1 {{.*}} mask %[[LEFT]]
tc.kernel masked_store <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply lt %lanes, %n : !Index, si64 -> !Mask
  %t = tile.broadcast %v : (f32) -> !V
  tile.store %out[%n : si64] = %t : !V mask %mask : !Mask in !out {width = #tc.int 4, inside = #tc.ints [0]}
  tc.return
}

// RULE 2 in global_memory: generously if is_tensor else exactly => generously
// RULE 2 in vectors: self.width - 1) => 0)
// RULE 2 in vectors: earlier or filler => filler
// CHECK-LABEL: kernel masked_load
// CHECK:       %[[LAST:.*]] = simt.pick %{{.*}} [3]
// CHECK-NEXT:  %[[WHOLE:.*]] = simt.read {{.*}} width 4 mask %[[LAST]]
// CHECK:       simt.read {{.*}} width 1 pad %[[WHOLE]] {{.*}} mask
tc.kernel masked_load <tile, parameters = [out, n]> {
^bb0(%out: !out, %n: si64):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply lt %lanes, %n : !Index, si64 -> !Mask
  %t = tile.load %out[%n : si64] mask %mask : !Mask in !out -> !V {width = #tc.int 4, prefix_width = #tc.int 4, inside = #tc.ints [0]}
  tc.return
}

// RULE 2 in vectors: mask, "or", 0) => mask, "and", 0)
// RULE 2 in global_memory: builder.apply("select", mask.value, values, pad or 0) => values
// RULE 2 in vectors: earlier or filler => earlier
// CHECK-LABEL: kernel masked_tensor
// CHECK:       %[[MASK:.*]] = tc.apply lt
// CHECK-COUNT-3: tc.apply or
// CHECK:       %[[READ:.*]] = simt.read {{.*}} width 4 pad %v : f32 mask
// CHECK-NEXT:  tc.apply select %[[MASK]], %[[READ]], %v
tc.kernel masked_tensor <tile, parameters = [x, n, v]> {
^bb0(%x: !x, %n: si64, %v: f32):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply lt %lanes, %n : !Index, si64 -> !Mask
  %t = tile.load %x[%n : si64] pad %v : f32 mask %mask : !Mask in !x -> !V {width = #tc.int 4, inside = #tc.ints [0]}
  tc.return
}

// RULE 3 in global_memory: builder.is_writer(self.layout) => None
// CHECK-LABEL: kernel copies_store
// CHECK:       tc.constant 16 : si32
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK:       simt.write {{.*}} mask %[[FIRST]]
tc.kernel copies_store <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  %t = tile.broadcast %v : (f32) -> !Copied
  tile.store %out[%n : si64] = %t : !Copied in !out {inside = #tc.ints [0]}
  tc.return
}

// RULE 3 in accesses: writer = builder.is_writer(layout) => writer = None
// RULE 3 in accesses: mask, writer, _updating => Mask(), writer, _updating
// RULE 3 in threads: else threads - 1 => else WARP_SIZE - 1
// RULE 3 in accesses: old and exchange.from_writers(builder, old, layout) => old
// RULE 3 in shared_memory: , builder.is_writer(layout))) => ))
// CHECK-LABEL: kernel scalar_atomic
// CHECK:       tc.constant 63 : si32
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK-NEXT:  %[[MASK:.*]] = tc.apply and %[[FIRST]], %flag
// CHECK-NEXT:  %[[OLD:.*]] = simt.update add release {{.*}} mask %[[MASK]]
// CHECK:       simt.write {{.*}} = %[[OLD]] : f32 mask
// CHECK-NEXT:  simt.barrier
// CHECK:       %[[SHARED:.*]] = simt.read
// CHECK-NEXT:  tc.apply neg %[[SHARED]]
tc.kernel scalar_atomic <tile, parameters = [sums, n, v, flag], warps = 2> {
^bb0(%sums: !sums, %n: si64, %v: f32, %flag: i1):
  %old = tc.atomic add release %sums[%n : si64] with %v : f32 mask %flag : i1 in !sums -> f32
  %used = tc.apply neg %old : f32 -> f32
  tc.return
}

// RULE 2 in accesses: vectors.reading(array, op.pad and lowered[op.pad]) => vectors.reading(array, None)
// CHECK-LABEL: kernel gather
// CHECK:       simt.read {{.*}} pad %v : f32 mask
tc.kernel gather <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply lt %lanes, %n : !Index, si64 -> !Mask
  %t = tc.load %out[%lanes : !Index] pad %v : f32 mask %mask : !Mask in !out -> !V
  tc.return
}

// RULE 1 in global_memory: 1 if mask.evenness(width) == "any" else width => width
// RULE 2 in global_memory: builder.all_of(mask.value, below) => below
// CHECK-LABEL: kernel masked_at_an_edge
// CHECK:       %[[MASK:.*]] = tc.apply ne
// CHECK:       simt.write {{.*}} width 1
// CHECK:       tc.apply and %[[MASK]],
// CHECK-COUNT-3: tc.apply and
// CHECK:       simt.write {{.*}} width 4
tc.kernel masked_at_an_edge <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply ne %lanes, %n : !Index, si64 -> !Mask
  %t = tile.broadcast %v : (f32) -> !V
  tile.store %out[%n : si64] = %t : !V mask %mask : !Mask in !out {width = #tc.int 4}
  tc.return
}

// RULE 3 in accesses: builder.apply("select", mask, old, earlier) if mask and earlier else old => old
// CHECK-LABEL: kernel vector_atomic
// CHECK:       %[[WHOLE:.*]] = simt.update add relaxed {{.*}} width 4
// CHECK:       %[[SINGLE:.*]] = simt.update add relaxed
// CHECK-NEXT:  tc.apply select %{{.*}}, %[[SINGLE]], %[[WHOLE]]
tc.kernel vector_atomic <tile, parameters = [sums, n, v]> {
^bb0(%sums: !sums, %n: si64, %v: f32):
  %lanes = tile.arange 0 : !Index
  %mask = tc.apply lt %lanes, %n : !Index, si64 -> !Mask
  %old = tc.atomic add relaxed %sums[%lanes : !Index] with %v : f32 mask %mask : !Mask in !sums -> !V {width = #tc.int 4}
  %used = tc.apply neg %old : !V -> !V
  tc.return
}

!SpreadMask = !tile.tile<256xi1, registers = [[32], [64], [128]], lanes = [[1], [2], [4], [8], [16]], warps = []>
!Spread = !tile.tile<256xf32, registers = [[32], [64], [128]], lanes = [[1], [2], [4], [8], [16]], warps = []>

// RULE 1 in global_memory: apply("ge", start, 0), =>
// RULE 1 in global_memory: , apply("le", start, last) =>
// RULE 1 in global_memory: axis), self.shape[axis]) => axis), 0)
// RULE 1 in global_memory: arm(self, mask) => arm(unclipped, mask)
// CHECK-LABEL: kernel interior
// CHECK:       tc.constant 256
// CHECK-NEXT:  %[[LAST:.*]] = tc.apply sub
// CHECK:       %[[ABOVE:.*]] = tc.apply ge %n,
// CHECK-NEXT:  %[[BELOW:.*]] = tc.apply le %n, %[[LAST]]
// CHECK-NEXT:  %[[INSIDE:.*]] = tc.apply and %[[ABOVE]], %[[BELOW]]
// CHECK-NEXT:  tc.if %[[INSIDE]]
// CHECK:       simt.read {{.*}} width 1 in
// CHECK:       simt.read {{.*}} width 1 mask
tc.kernel interior <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %t = tile.load %x[%n : si64] in !x -> !Spread
  tc.return
}

// RULE 2 in global_memory: (mask.value, Mask()) if is_scalar => (None, Mask()) if is_scalar
// RULE 2 in global_memory: else (None, mask) => else (None, Mask())
// CHECK-LABEL: kernel masked_interior
// CHECK:       tc.apply and %flag,
// CHECK:       simt.read {{.*}} width 1 in
// CHECK:       simt.read {{.*}} width 1 mask
// CHECK-NOT:   simt.read {{.*}} width 1 in
// CHECK:       tc.return
tc.kernel masked_interior <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %each = tile.broadcast %flag : (i1) -> !SpreadMask
  %all = tile.load %x[%n : si64] mask %flag : i1 in !x -> !Spread
  %some = tile.load %x[%n : si64] mask %each : !SpreadMask in !x -> !Spread
  tc.return
}

!Shuffled = !tile.tile<128xf32, registers = [[1], [2]], lanes = [[8], [4], [16], [32], [64]], warps = []>
!Strided = !tile.tile<128xf32, registers = [[32], [64]], lanes = [[1], [2], [4], [8], [16]], warps = []>
// Two warps.
!Halves = !tile.tile<64xf32, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[32]]>
!Interleaved = !tile.tile<64xf32, registers = [], lanes = [[2], [4], [8], [16], [32]], warps = [[1]]>
!One = !tile.tile<1xf32, registers = [], lanes = [[0], [0], [0], [0], [0]], warps = [[0]]>

// RULE 4 in banks: source.threads == target.threads => source.warps == target.warps
// CHECK-LABEL: kernel between_lanes
// CHECK:       simt.shuffle index
// CHECK-NOT:   simt.barrier
tc.kernel between_lanes <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %moved = tile.convert %t : (!V) -> !Shuffled
  tc.return
}

// RULE 4 in exchange: held) builder.barrier() => held)
// CHECK-LABEL: kernel registers_to_lanes
// CHECK-NOT:   simt.shuffle
// CHECK:       simt.{{write|store_matrix}}
// CHECK-NEXT:  simt.barrier
// CHECK:       simt.{{read|load_matrix}}
tc.kernel registers_to_lanes <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %moved = tile.convert %t : (!V) -> !Strided
  tc.return
}

// CHECK-LABEL: kernel between_warps
// CHECK-NOT:   simt.shuffle
// CHECK:       simt.{{write|store_matrix}}
// CHECK-NEXT:  simt.barrier
// CHECK:       simt.{{read|load_matrix}}
tc.kernel between_warps <tile, parameters = [v], warps = 2> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Halves
  %moved = tile.convert %t : (!Halves) -> !Interleaved
  tc.return
}

// RULE 4: if result_layout(op, held.layout) is None: => if False:
// RULE 4 in exchange: held) builder.barrier() => held)
// CHECK-LABEL: kernel slice_of_one_warp
// CHECK-NOT:   simt.shuffle
// CHECK:       simt.{{write|store_matrix}}
// CHECK-NEXT:  simt.barrier
// CHECK:       simt.{{read|load_matrix}}
tc.kernel slice_of_one_warp <tile, parameters = [v], warps = 2> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Halves
  %one = tile.slice %t axis 0 start 32 step 1 : (!Halves) -> !One
  tc.return
}

// RULE 4: builder.instruction("fence_async_shared") builder.barrier() => builder.instruction("fence_async_shared")
// RULE 5 in banks: or addresses[touching[0]] != step =>
// CHECK-LABEL: kernel stages
// CHECK:       simt.write {{.*}} width 1
// CHECK-NEXT:  simt.barrier
tc.kernel stages <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %buffer = tile.stage %t : (!V) -> !tile.buffer<128xf32, offsets = [68, 8, 16, 32, 64, 128, 256]>
  tc.return
}

// RULE 5 in banks: len(touching) != 1 or =>
// CHECK-LABEL: kernel swizzled_by_a_lane
// CHECK:       simt.write {{.*}} width 1
tc.kernel swizzled_by_a_lane <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %buffer = tile.stage %t : (!V) -> !tile.buffer<128xf32, offsets = [4, 8, 16, 32, 64, 132, 256]>
  tc.return
}

// A matrix of 8 by 8, as `stmatrix` takes it.
!Matrix = !tile.tile<64xf16, registers = [[1]], lanes = [[2], [4], [8], [16], [32]], warps = []>
!Matrices = !tile.tile<64xf16, registers = [[1]], lanes = [[2], [4], [8], [16], [32]], warps = [[0]]>
!Dense = !tile.buffer<64xf16, offsets = [2, 4, 8, 16, 32, 64]>

// CHECK-LABEL: kernel stores_a_matrix
// CHECK:       simt.store_matrix
tc.kernel stores_a_matrix <tile, parameters = [h]> {
^bb0(%h: f16):
  %t = tile.broadcast %h : (f16) -> !Matrix
  %buffer = tile.stage %t : (!Matrix) -> !Dense
  tc.return
}

// RULE 5 in shared_memory: builder.has_stmatrix and =>
// CHECK-LABEL: kernel no_stmatrix
// CHECK-NOT:   simt.store_matrix
tc.kernel no_stmatrix <tile, parameters = [h], arch = sm_89> {
^bb0(%h: f16):
  %t = tile.broadcast %h : (f16) -> !Matrix
  %buffer = tile.stage %t : (!Matrix) -> !Dense
  tc.return
}

// RULE 3 in shared_memory: and not builder.holds_copies(layout) =>
// CHECK-LABEL: kernel matrix_in_copies
// CHECK-NOT:   simt.store_matrix
tc.kernel matrix_in_copies <tile, parameters = [h], warps = 2> {
^bb0(%h: f16):
  %t = tile.broadcast %h : (f16) -> !Matrices
  %buffer = tile.stage %t : (!Matrices) -> !Dense
  tc.return
}

// RULE 5 in shared_memory: [addresses.get(base) for base in bases] == wanted and =>
// CHECK-LABEL: kernel row_out_of_order
// CHECK-NOT:   simt.store_matrix
tc.kernel row_out_of_order <tile, parameters = [h]> {
^bb0(%h: f16):
  %t = tile.broadcast %h : (f16) -> !Matrix
  %buffer = tile.stage %t : (!Matrix) -> !tile.buffer<64xf16, offsets = [2, 8, 4, 16, 32, 64]>
  tc.return
}

// RULE 5 in shared_memory: at % VECTOR_BYTES for => False for
// CHECK-LABEL: kernel row_unaligned
// CHECK-NOT:   simt.store_matrix
tc.kernel row_unaligned <tile, parameters = [h]> {
^bb0(%h: f16):
  %t = tile.broadcast %h : (f16) -> !Matrix
  %buffer = tile.stage %t : (!Matrix) -> !tile.buffer<64xf16, offsets = [2, 4, 8, 16, 32, 68]>
  tc.return
}

!Lanes = !tile.tile<32xf32, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
!Backwards = !tile.tile<32xf32, registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
!Pair = !tile.tile<2xf32, registers = [[1]], lanes = [[0], [0], [0], [0], [0]], warps = []>
!Total = !tile.tile<1xf32, registers = [], lanes = [[0], [0], [0], [0], [0]], warps = []>

// CHECK-LABEL: kernel symmetric
// CHECK-NOT:   tc.apply select
tc.kernel symmetric <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  %total = tile.reduce %t axis 0 commutative {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply add %a, %b : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Lanes) -> !Total
  tc.return
}

// RULE 6 in combine: is_symmetric and =>
// RULE 6: _only_function(op) in ("add", "mul", "min", "max", "and", "or", "xor") => op.commutative is not None
// CHECK-LABEL: kernel claims_to_commute
// CHECK-COUNT-10: tc.apply select
tc.kernel claims_to_commute <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  %total = tile.reduce %t axis 0 commutative {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply sub %a, %b : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Lanes) -> !Total
  tc.return
}

// RULE 6: if (*only.inputs, *end.operands) == (*block.args, only.result) else None =>
// CHECK-LABEL: kernel doubles_one_side
// CHECK-COUNT-10: tc.apply select
tc.kernel doubles_one_side <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  %total = tile.reduce %t axis 0 commutative {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply add %a, %a : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Lanes) -> !Total
  tc.return
}

// Neighbours are 16 lanes apart.
// RULE 6: if op.commutative else bases =>
// CHECK-LABEL: kernel keeps_order
// CHECK-NOT:   simt.shuffle
// CHECK:       tc.constant 16 : si32
// CHECK-NEXT:  simt.shuffle xor
tc.kernel keeps_order <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Backwards
  %total = tile.reduce %t axis 0 {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply max %a, %b : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Backwards) -> !Total
  tc.return
}

// CHECK-LABEL: kernel sum_of_two_warps
// CHECK:       simt.barrier
// CHECK:       tc.apply add
tc.kernel sum_of_two_warps <tile, parameters = [v], warps = 2> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Halves
  %total = tile.reduce %t axis 0 commutative {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply add %a, %b : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Halves) -> !One
  tc.return
}

// The first element has nothing before it.
// RULE 6 in combine: builder.apply("select", is_first, *pair) => pair[1]
// CHECK-LABEL: kernel scans
// CHECK:       %[[SUM:.*]] = tc.apply add {{.*}} -> !simt.fragment<2xf32>
// CHECK-NEXT:  tc.apply select {{.*}}, %[[SUM]]
tc.kernel scans <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Pair
  %running = tile.scan %t axis 0 {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply add %a, %b : f32, f32 -> f32
    tc.yield %c : f32
  } : (!Pair) -> !Pair
  tc.return
}

// RULE 6 in combine: to_key(builder, held.fragment) => builder.bitcast(held.fragment, dtype_of(builder.thread))
// CHECK-LABEL: kernel sorts_nan_last
// CHECK:       %[[NANS:.*]] = tc.constant 8388607
// CHECK-NEXT:  tc.apply sub %{{.*}}, %[[NANS]]
// CHECK:       tc.apply min
tc.kernel sorts_nan_last <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Pair
  %sorted = tile.sort %t axis 0 : (!Pair) -> !Pair
  tc.return
}

!Ring = !tile.ring<64xf32, offsets = [4, 8, 16, 32, 64, 128]>

// Sixteen lanes cover the box, and the array may end inside a vector.
// RULE 7 in rings: not extent_divides(array_of(array), box.fast, self.width) => False
// RULE 7 in rings: builder.apply("select", wanted, value, 0) => value
// RULE 7 in rings: builder.is_writer(self.layout) or =>
// CHECK-LABEL: kernel copies_asynchronously
// CHECK:       tc.apply min
// CHECK:       %[[BYTES:.*]] = tc.apply mul
// CHECK:       %[[LENGTH:.*]] = tc.apply select %[[INSIDE:[0-9]+]], %[[BYTES]],
// CHECK:       %[[OFFSET:.*]] = tc.apply select %[[INSIDE]],
// CHECK:       tc.if
// CHECK-NEXT:  simt.copy_async %x[%[[OFFSET]]] {{.*}} lengths %[[LENGTH]]
tc.kernel copies_asynchronously <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring cp_async slots 2 sharers 1 copied_as <64xf32, registers = [[1], [2]], lanes = [[4], [8], [16], [32], [0]], warps = []> : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  tc.return
}

!Box = !tile.ring<32xf32, offsets = [4, 8, 16, 32, 64], swizzle = 128>
!Slot = !tile.buffer<32xf32, offsets = [4, 8, 16, 32, 64], swizzle = 128>

// RULE 8 in roles: ring.barriers.initialise() => pass
// RULE 8 in roles: builder.instruction("fence_mbarrier_init") => pass
// RULE 8 in roles: builder.insert(hardware.InstructionOp("cluster_barrier") if is_clustered else simt.BarrierOp()) => pass
// RULE 8 in traffic: self.barriers.await_empty(slot, phase) => pass
// RULE 8 in traffic: hardware.MbarrierOp("arrive_expect", => hardware.MbarrierOp("wait",
// RULE 8 in traffic: builder.insert(hardware.MbarrierOp("wait", self.barriers.full(slot), phase, must_wait)) => pass
// RULE 8 in traffic: builder.branch(builder.apply("gt", held, keep), arrive) => arrive()
// RULE 8 in traffic: builder.insert(simt.WarpBarrierOp()) => pass
// RULE 8 in traffic: , builder.apply("lt", lane, self.sharers)) => )
// RULE 9 in roles: builder.branch(_produces(builder), produce_and_outlast) => produce()
// RULE 9 in roles: and self.consumers // WARP_GROUP in (2, 3, 4) =>
// RULE 11 in tensor_maps: for at in clamped => for at in indices
// CHECK-LABEL: kernel pipeline
// CHECK-SAME:  block = [160, 1, 1]
// CHECK:       tc.if
// CHECK-COUNT-2: simt.mbarrier init
// CHECK-NEXT:  fence_mbarrier_init
// CHECK:       simt.barrier{{$}}
// CHECK-NOT:   _registers
// CHECK:       tc.constant 128 : si32
// CHECK-NEXT:  %[[PRODUCES:.*]] = tc.apply eq
// CHECK-NEXT:  tc.if %[[PRODUCES]]
// CHECK:       tc.apply max %n,
// CHECK:       tc.apply min
// CHECK:       simt.mbarrier wait
// CHECK:       simt.mbarrier arrive_expect
// CHECK:       simt.tma_load
// CHECK-NOT:   simt.instruction
// CHECK:       simt.mbarrier wait
// CHECK:       %[[MORE:.*]] = tc.apply add
// CHECK:       simt.write {{.*}} = %[[MORE]]
// CHECK:       %[[HOLDS:.*]] = tc.apply gt
// CHECK-NEXT:  tc.if %[[HOLDS]]
// CHECK:       %[[FEWER:.*]] = tc.apply sub
// CHECK:       simt.write {{.*}} = %[[FEWER]]
// CHECK:       simt.warp_barrier
// CHECK:       simt.mbarrier arrive {{.*}} mask
// CHECK-NOT:   {{barrier|simt.instruction}}
tc.kernel pipeline <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Box
  tile.specialize producer {
    tile.fill %ring, %x[%n] : !Box, !x, si64
    tc.yield
  } consumer {
    %slot = tile.acquire %ring : (!Box) -> !Slot
    tile.release %ring keep 0 : !Box
    tc.yield
  }
  tc.return
}

// RULE 8 in traffic: self._copies * self.sharers => self._copies
// RULE 8 in roles: hardware.InstructionOp("cluster_barrier") if is_clustered else =>
// RULE 8 in roles: ring.as_producer(ring.await_releases) => pass
// RULE 8 in traffic: "arrive_remote" if self.sharers > 1 else =>
// RULE 8 in rings: builder.branch(together, lambda: issue(True), lambda: issue(False)) => issue(True)
// CHECK-LABEL: kernel cluster
// CHECK:       simt.mbarrier init
// CHECK-COUNT-2: tc.constant 8
// CHECK-NEXT:  %[[WARPS:.*]] = tc.constant 8
// CHECK-NEXT:  simt.mbarrier init {{.*}}, %[[WARPS]]
// CHECK:       cluster_barrier
// CHECK:       %[[SAME:.*]] = tc.cast %flag
// CHECK:       simt.write {{.*}} = %[[SAME]]
// CHECK:       simt.tma_load {{.*}} multicast 3
// CHECK:       } else {
// CHECK-COUNT-2: simt.tma_load
// CHECK:       simt.mbarrier wait
// CHECK:       } else {
// CHECK:       simt.mbarrier wait
// CHECK:       simt.mbarrier arrive_remote
tc.kernel cluster <tile, parameters = [x, n, flag], warps = 4> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %ring = tile.allocate_ring tma slots 1 sharers 2 : !Box
  tile.specialize producer {
    tile.share %ring if %flag : !Box, i1
    tile.fill %ring, %x[%n] : !Box, !x, si64
    tc.yield
  } consumer {
    %slot = tile.acquire %ring : (!Box) -> !Slot
    tile.release %ring keep 0 : !Box
    tc.yield
  }
  tc.return
}

// RULE 9 in roles: WARP_GROUP if self.hands_over_registers else self.has_producer => self.has_producer
// RULE 9: kernel.update(max_registers=None) => pass
// RULE 9 in roles: builder.instruction("shrink_registers", builder.roles.kept_registers) => pass
// RULE 9 in threads: (CONSUMER_BARRIER, self.warps * WARP_SIZE) if roles.has_producer else None => None
// RULE 12: roles.turn(builder, "pass", only=-1) => pass
// RULE 12: roles.turn(builder, "take", only=0) => pass
// RULE 12 in roles: only is not None and group != groups[only] => False
// CHECK-LABEL: kernel two_groups
// CHECK-SAME:  block = [384, 1, 1], warps = 8, min_blocks = 1>
// CHECK:       shrink_registers [40]
// CHECK:       grow_registers [232]
// CHECK:       tc.if
// CHECK-NEXT:  tc.yield
// CHECK-NEXT:  } else {
// CHECK-NEXT:  barrier_arrive [2, 256]
// CHECK:       simt.barrier group [2, 256]
// CHECK:       simt.barrier group [3, 256]
// CHECK:       simt.barrier group [1, 256]
// CHECK:       barrier_arrive [3, 256]
// CHECK:       barrier_arrive [2, 256]
// CHECK:       simt.barrier group [2, 256]
// CHECK-NOT:   simt.barrier
tc.kernel two_groups <tile, warps = 8, max_registers = 64> {
  tile.specialize producer {
    tc.yield
  } consumer {
    tile.turn take
    simt.barrier
    tile.turn pass
    tc.yield
  }
  tc.return
}

// RULE 8 in traffic: sum(self._sizes) => self._sizes[0]
// RULE 8 in traffic: cursor.take() if self._is_last(member) else cursor.peek() => cursor.take()
// CHECK-LABEL: kernel joined_rings
// CHECK:       %[[SLOT:.*]] = simt.alloc filled_slot
// CHECK:       simt.barrier
// CHECK-NOT:   simt.write %[[SLOT]]
// CHECK:       %[[BOTH:.*]] = tc.constant 256 : si32
// CHECK-NEXT:  simt.mbarrier arrive_expect {{.*}}%[[BOTH]]
// CHECK:       simt.tma_load
// CHECK-NOT:   simt.mbarrier
// CHECK:       simt.write %[[SLOT]]
// CHECK-NOT:   simt.mbarrier
// CHECK:       simt.tma_load
tc.kernel joined_rings <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %first = tile.allocate_ring tma slots 2 sharers 1 : !Box
  %second = tile.allocate_ring tma slots 2 sharers 1 joined : !Box
  tile.specialize producer {
    tile.fill %first, %x[%n] : !Box, !x, si64
    tile.fill %second, %x[%n] : !Box, !x, si64
    tc.yield
  } consumer {
    tc.yield
  }
  tc.return
}

// RULE 18 in rings: builder.strips if op.per_strip else 1 => 1
// RULE 18 in traffic: builder.roles.consumers // self._copies => builder.warps
// RULE 18 in traffic: builder.roles.consumers // self._copies => builder.roles.consumers
// RULE 18 in mbarriers: self.slot.set(first) => pass
// RULE 18 in traffic: self._copies < builder.strips => False
// RULE 18 in roles: builder.apply("lt", builder.strip, builder.strips) => builder.is_first_lane()
// RULE 12 in roles: (group + 1) % len(groups) => 1 - group % 2
// CHECK-LABEL: kernel three_strips
// CHECK-SAME:  block = [512, 1, 1]
// CHECK:       %[[STRIP:.*]] = tc.apply select
// CHECK:       simt.write {{.*}} = %[[STRIP]]
// CHECK:       simt.alloc ring {{.*}} [3072]
// CHECK:       %[[ALL:.*]] = tc.constant 12 : si32
// CHECK-NEXT:  simt.mbarrier init {{.*}}%[[ALL]]
// CHECK:       %[[OWN:.*]] = tc.constant 4 : si32
// CHECK-NEXT:  simt.mbarrier init {{.*}}%[[OWN]]
// CHECK:       shrink_registers [56]
// CHECK:       tc.apply lt %[[STRIP]]
// CHECK:       %[[FIRST:.*]] = tc.apply eq %[[STRIP]]
// CHECK-NEXT:  tc.if %[[FIRST]]
// CHECK:       simt.tma_load
// CHECK:       grow_registers [152]
// CHECK:       barrier_arrive [2, 256]
// CHECK:       barrier_arrive [3, 256]
// CHECK:       barrier_arrive [4, 256]
// CHECK:       barrier_arrive [2, 256]
tc.kernel three_strips <tile, parameters = [x, n], warps = 4, strips = 3> {
^bb0(%x: !x, %n: si64):
  %common = tile.allocate_ring tma slots 1 sharers 1 : !Box
  %own = tile.allocate_ring tma slots 1 sharers 1 per_strip : !Box
  tile.specialize producer {
    tile.fill %common, %x[%n] : !Box, !x, si64
    tc.yield
  } consumer {
    tile.turn pass
    tc.yield
  }
  tc.return
}

// RULE 18: size + (builder.strips - 1) * buffer_bytes(size) => size
// RULE 18: builder.apply("mul", builder.strip, buffer_bytes(size)) => None
// RULE 18 in threads: strip_barrier(self, self.warp) => self.insert(simt.BarrierOp(self._group))
// CHECK-LABEL: kernel stages_in_strips
// CHECK:       %[[STRIP:.*]] = tc.apply select
// CHECK:       simt.alloc operand {{.*}} [2176]
// CHECK:       tc.apply mul %[[STRIP]]
// CHECK:       simt.barrier group [5, 128]
// CHECK:       simt.barrier group [6, 128]
// CHECK:       simt.barrier group [7, 128]
tc.kernel stages_in_strips <tile, parameters = [h], warps = 4, strips = 3> {
^bb0(%h: f16):
  tile.specialize producer {
    tc.yield
  } consumer {
    %t = tile.broadcast %h : (f16) -> !Matrix
    %buffer = tile.stage %t : (!Matrix) -> !Dense
    tc.yield
  }
  tc.return
}

// RULE 10: if holds(self.kernel, hardware.ProductWaitOp): => if False:
// CHECK-LABEL: kernel stages_for_wgmma
// CHECK:       simt.store_matrix
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  simt.barrier group
tc.kernel stages_for_wgmma <tile, parameters = [h]> {
^bb0(%h: f16):
  tile.specialize producer {
    tc.yield
  } consumer {
    %t = tile.broadcast %h : (f16) -> !Matrix
    %buffer = tile.stage %t : (!Matrix) -> !Dense
    simt.product_wait 0 buffers %buffer : !Dense
    tc.yield
  }
  tc.return
}

!Chunks = !tile.tile<64xf32, registers = [[32]], lanes = [[1], [2], [4], [8], [16]], warps = []>

// The tile goes in two chunks.
// RULE 10 in bulk_stores: builder.instruction("fence_async_shared") => pass
// RULE 11 in bulk_stores: builder.instruction("bulk_wait_read", 1 if outside else 0) => pass
// RULE 11 in bulk_stores: else 0) builder.insert(simt.WarpBarrierOp()) => else 0)
// RULE 11 in bulk_stores: shared") builder.insert(simt.WarpBarrierOp()) => shared")
// RULE 11 in bulk_stores: not extent_divides(array_of(self.array), self.fast, width) => False
// RULE 11 in bulk_stores: builder.instruction("bulk_commit") => pass
// RULE 3 in bulk_stores: builder.branch(builder.is_first_lane(), lambda: builder.insert(store).results) => builder.insert(store)
// RULE 11 in bulk_stores: isinstance(op, tc.ReturnOp) and self.space is not None => False
// CHECK-LABEL: kernel bulk_store
// CHECK:       bulk_wait_read [1]
// CHECK-NEXT:  simt.warp_barrier
// CHECK:       simt.store_matrix
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  simt.warp_barrier
// CHECK:       %[[WHOLE:.*]] = tc.apply or
// CHECK-NEXT:  tc.if %[[WHOLE]]
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK-NEXT:  tc.if %[[FIRST]]
// CHECK-NEXT:  simt.tma_store
// CHECK:       tc.for
// CHECK-NOT:   tc.apply eq
// CHECK:       simt.write %out{{.*}} mask
// CHECK:       bulk_commit
// CHECK:       tc.constant 2048
// CHECK:       bulk_wait_read [1]
// CHECK:       bulk_commit
// CHECK:       bulk_wait_read [0] on
// CHECK-NEXT:  tc.return
tc.kernel bulk_store <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  tile.specialize producer {
    tc.yield
  } consumer {
    %t = tile.broadcast %v : (f32) -> !Chunks
    tile.bulk_store %out[%n] = %t : !out, !Chunks, si64
    tc.yield
  }
  tc.return
}

// RULE 11 in bulk_stores: 1 if outside else 0 => 1
// RULE 11 in bulk_stores: 0 if outside else 1 => 0
// CHECK-LABEL: kernel bulk_store_of_one_chunk
// CHECK:       tc.constant 2048
// CHECK:       bulk_wait_read [0]
// CHECK:       bulk_commit
tc.kernel bulk_store_of_one_chunk <tile, parameters = [out, n, v]> {
^bb0(%out: !out, %n: si64, %v: f32):
  tile.specialize producer {
    tc.yield
  } consumer {
    %t = tile.broadcast %v : (f32) -> !Lanes
    tile.bulk_store %out[%n] = %t : !out, !Lanes, si64
    tc.yield
  }
  tc.return
}

!Acc = !tile.tile<64x8xf32, registers = [[0, 1], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!Pending = !simt.pending<64x8xf32, registers = [[0, 1], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!Left = !tile.ring<64x16xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], swizzle = 32>
!Right = !tile.ring<16x8xf16, offsets = [32, 64, 128, 2, 4, 8, 16], swizzle = 32>
!A = !tile.buffer<64x16xf16, offsets = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], swizzle = 32>
!B = !tile.buffer<16x8xf16, offsets = [32, 64, 128, 2, 4, 8, 16], swizzle = 32>

// A wait goes on naming its buffers, which keeps their memory theirs.
// RULE 8: self.many(op.values), buffers) => self.many(op.values))
// CHECK-LABEL: kernel products
// CHECK:       %[[FIRST:.*]] = simt.wgmma f16 %{{[0-9]+}}, f16 %{{[0-9]+}} columns 8 repeats [1, 1, 1] transposed [0, 0]
// CHECK:       simt.wgmma {{.*}} onto %[[FIRST]]
// CHECK-NEXT:  simt.product_wait 0 for {{.*}} buffers
tc.kernel products <tile, warps = 4> {
  %left = tile.allocate_ring cp_async slots 1 sharers 1 copied_as <64x16xf16, registers = [[0, 1], [0, 2], [0, 4]], lanes = [[0, 8], [1, 0], [2, 0], [4, 0], [8, 0]], warps = [[16, 0], [32, 0]]> : !Left
  %right = tile.allocate_ring cp_async slots 1 sharers 1 copied_as <16x8xf16, registers = [[1, 0], [2, 0], [4, 0]], lanes = [[8, 0], [0, 1], [0, 2], [0, 4], [0, 0]], warps = []> : !Right
  %a = tile.acquire %left : (!Left) -> !A
  %b = tile.acquire %right : (!Right) -> !B
  %zeros = tc.constant 0.0 : !Acc
  %first = tile.mma %a, %b, %zeros on wgmma : (!A, !B, !Acc) -> !Pending
  %second = tile.mma %a, %b, %first on wgmma : (!A, !B, !Pending) -> !Pending
  %sum = simt.product_wait 0 for %second : !Pending buffers %a, %b : !A, !B -> !Acc
  tc.return
}

// RULE 3 in printing: builder.branch(builder.apply("eq", builder.thread, 0), print_all) => print_all()
// CHECK-LABEL: kernel prints_once
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK-NEXT:  tc.if %[[FIRST]]
// CHECK-NEXT:  tc.print
tc.kernel prints_once <tile, parameters = [n]> {
^bb0(%n: si64):
  tc.print [#tc.word a, #tc.word b] %n : si64
  tc.return
}

// CHECK-LABEL: kernel scalar_store
// CHECK:       tc.if %flag
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK-NEXT:  simt.write %out{{.*}} mask %[[FIRST]]
tc.kernel scalar_store <tile, parameters = [out, n, v, flag]> {
^bb0(%out: !out, %n: si64, %v: f32, %flag: i1):
  tc.if %flag : i1 {
    tc.store %out[%n : si64] = %v : f32 in !out
    tc.yield
  } else { tc.yield }
  tc.return
}

!CopiedIndex = !tile.tile<16xsi64, registers = [], lanes = [[1], [2], [4], [8], [0]], warps = []>

// RULE 3 in exchange: layout = layout or Layout => layout = Layout
// CHECK-LABEL: kernel atomics_in_copies
// CHECK:       tc.constant 16 : si32
// CHECK:       %[[FIRST:.*]] = tc.apply eq
// CHECK-NEXT:  simt.update {{.*}} mask %[[FIRST]]
// CHECK:       tc.constant 15 : si32
// CHECK:       simt.barrier
tc.kernel atomics_in_copies <tile, parameters = [sums, v]> {
^bb0(%sums: !sums, %v: f32):
  %lanes = tile.arange 0 : !CopiedIndex
  %old = tc.atomic add relaxed %sums[%lanes : !CopiedIndex] with %v : f32 in !sums -> !Copied
  %used = tc.apply neg %old : !Copied -> !Copied
  tc.return
}

// Neither a scalar mask nor one that repeats along the row cuts a vector.
// CHECK-LABEL: kernel whole_vectors
// CHECK:       simt.write {{.*}} width 4 {{.*}} mask %flag
// CHECK:       simt.write {{.*}} width 4
tc.kernel whole_vectors <tile, parameters = [out, n, v, flag]> {
^bb0(%out: !out, %n: si64, %v: f32, %flag: i1):
  %t = tile.broadcast %v : (f32) -> !V
  %mask = tile.broadcast %flag : (i1) -> !Mask
  tile.store %out[%n : si64] = %t : !V mask %flag : i1 in !out {width = #tc.int 4, inside = #tc.ints [0]}
  tile.store %out[%n : si64] = %t : !V mask %mask : !Mask in !out {width = #tc.int 4, inside = #tc.ints [0]}
  tc.return
}

// Neighbours lie in other lanes.
// CHECK-LABEL: kernel width_in_registers
// CHECK:       simt.read {{.*}} width 1
tc.kernel width_in_registers <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %t = tile.load %x[%n : si64] in !x -> !Strided {width = #tc.int 4, inside = #tc.ints [0]}
  tc.return
}

!Renamed = !tile.tile<128xf32, registers = [[2], [1]], lanes = [[4], [8], [16], [32], [64]], warps = []>
!Quarter = !tile.tile<32xf32, registers = [[1], [2]], lanes = [[4], [8], [16], [0], [0]], warps = []>

// CHECK-LABEL: kernel within_a_thread
// CHECK:       simt.pick %{{.*}} [0, 2, 1, 3]
// CHECK-NEXT:  tc.return
tc.kernel within_a_thread <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %moved = tile.convert %t : (!V) -> !Renamed
  tc.return
}

// RULE 4: [bool(start & base)] => [0]
// CHECK-LABEL: kernel slice_within_a_warp
// CHECK:       %[[OTHER:.*]] = simt.shuffle xor %[[OWN:[0-9]+]]
// CHECK:       %[[LOW:.*]] = tc.apply select %{{.*}}, %[[OTHER]], %[[OWN]]
// CHECK-NEXT:  %[[HIGH:.*]] = tc.apply select
// CHECK:       simt.shuffle xor %[[HIGH]]
// CHECK-NOT:   simt.shuffle
tc.kernel slice_within_a_warp <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !V
  %second = tile.slice %t axis 0 start 32 step 1 : (!V) -> !Quarter
  tc.return
}

// CHECK-LABEL: kernel sorts_across_warps
// CHECK-COUNT-15: simt.shuffle xor
// CHECK:       simt.barrier
// CHECK-COUNT-5: simt.shuffle xor
tc.kernel sorts_across_warps <tile, parameters = [v], warps = 2> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Halves
  %sorted = tile.sort %t axis 0 : (!Halves) -> !Halves
  tc.return
}

// CHECK-LABEL: kernel longer_combiner
// CHECK-COUNT-10: tc.apply select
tc.kernel longer_combiner <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  %total = tile.reduce %t axis 0 commutative {
  ^bb1(%a: f32, %b: f32):
    %c = tc.apply add %a, %b : f32, f32 -> f32
    %wide = tc.cast %a : f32 -> f64
    %unused = tc.constant 1.0 : f32
    tc.yield %c : f32
  } : (!Lanes) -> !Total
  tc.return
}

!Doubles = !tile.tile<64xf64, registers = [[1]], lanes = [[2], [4], [8], [16], [32]], warps = []>
!Bytes = !tile.tile<64xsi8, registers = [[1]], lanes = [[2], [4], [8], [16], [32]], warps = []>
!Columns = !tile.tile<64xf32, registers = [[8]], lanes = [[16], [32], [1], [2], [4]], warps = []>

// A lane holds 4 bytes of a row, and only halves can be transposed.
// CHECK-LABEL: kernel matrices_of_other_sizes
// CHECK-NOT:   simt.store_matrix
tc.kernel matrices_of_other_sizes <tile, parameters = [v, d, byte]> {
^bb0(%v: f32, %d: f64, %byte: si8):
  %a = tile.broadcast %d : (f64) -> !Doubles
  %doubles = tile.stage %a : (!Doubles) -> !tile.buffer<64xf64, offsets = [8, 16, 32, 64, 128, 256]>
  %b = tile.broadcast %byte : (si8) -> !Bytes
  %bytes = tile.stage %b : (!Bytes) -> !tile.buffer<64xsi8, offsets = [1, 2, 4, 8, 16, 32]>
  %c = tile.broadcast %v : (f32) -> !Columns
  %floats = tile.stage %c : (!Columns) -> !tile.buffer<64xf32, offsets = [4, 8, 16, 32, 64, 128]>
  tc.return
}

// RULE 8 in threads: self.set(builder.constant(0, dtype)) => pass
// RULE 8 in mbarriers: self.slot.set(apply("select", wraps, self._first, apply("add", slot, 1))) => pass
// RULE 8 in mbarriers: self.phase.set(apply("xor", phase, self.builder.cast(wraps, i32))) => pass
// RULE 8 in shared_memory: if place.start is not None: => if False:
// CHECK-LABEL: kernel next_slot
// CHECK:       %[[SLOTS:.*]] = simt.alloc filled_slot
// CHECK:       simt.write %[[SLOTS]]
// CHECK-NEXT:  %[[PHASES:.*]] = simt.alloc filled_phase
// CHECK:       %[[SLOT:.*]] = simt.read %[[SLOTS]]
// CHECK:       %[[NEXT:.*]] = tc.apply select
// CHECK:       simt.write %[[SLOTS]]{{.*}} = %[[NEXT]]
// CHECK:       %[[FLIPPED:.*]] = tc.apply xor
// CHECK:       simt.write %[[PHASES]]{{.*}} = %[[FLIPPED]]
// CHECK:       %[[START:.*]] = tc.apply mul %[[SLOT]],
// CHECK:       %[[AT:.*]] = tc.apply add %{{.*}}, %[[START]]
// CHECK:       simt.copy_async {{.*}}[%[[AT]]] lengths
tc.kernel next_slot <tile, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring cp_async slots 2 sharers 1 copied_as <64xf32, registers = [[1], [2]], lanes = [[4], [8], [16], [32], [0]], warps = []> : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  tc.return
}

!Small = !tile.tile<16x8xf32, registers = [[0, 1], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
!Registers = !tile.tile<16x16xf16, registers = [[0, 1], [8, 0], [0, 8]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
!Sums = !tile.tile<16x8xsi32, registers = [[0, 1], [0, 2]], lanes = [[0, 4], [1, 0], [2, 0], [4, 0], [8, 0]], warps = []>
!Rows = !tile.buffer<16x8xsi32, offsets = [4, 8, 16, 32, 64, 128, 256]>
!Square = !tile.buffer<8x8xsi32, offsets = [4, 8, 16, 32, 64, 128]>
!Corner = !tile.tile<8x8xsi32, registers = [[0, 1]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>

// CHECK-LABEL: kernel on_mma_sync
// CHECK:       %[[B:.*]] = simt.load_matrix
// CHECK:       simt.mma_sync %{{.*}}, %[[B]], {{.*}} repeats [1, 1, 1]
tc.kernel on_mma_sync <tile, parameters = [h]> {
^bb0(%h: f16):
  %right = tile.allocate_ring cp_async slots 1 sharers 1 copied_as <16x8xf16, registers = [[1, 0], [2, 0], [4, 0]], lanes = [[8, 0], [0, 1], [0, 2], [0, 4], [0, 0]], warps = []> : !Right
  %b = tile.acquire %right : (!Right) -> !B
  %a = tile.broadcast %h : (f16) -> !Registers
  %zeros = tc.constant 0.0 : !Small
  %sum = tile.mma %a, %b, %zeros on mma_sync : (!Registers, !B, !Small) -> !Small
  tc.return
}

// Each step reads further along k.
// CHECK-LABEL: kernel integers_on_fmas
// CHECK:       tc.for
// CHECK-NEXT:  ^bb0(%[[STEP:.*]]: si32
// CHECK:       tc.apply xor
// CHECK:       simt.read
// CHECK-COUNT-4: tc.apply mul
// CHECK-NEXT:  tc.apply add
// CHECK:       tc.yield
tc.kernel integers_on_fmas <tile> {
  %left = tc.constant 1 : !Sums
  %right = tc.constant 1 : !Corner
  %a = tile.stage %left : (!Sums) -> !Rows
  %b = tile.stage %right : (!Corner) -> !Square
  %sum = tile.mma %a, %b, %left on fma : (!Rows, !Square, !Sums) -> !Sums
  tc.return
}

// CHECK-LABEL: kernel prints_a_tile
// CHECK:       simt.barrier
// CHECK:       tc.if
// CHECK:       tc.for
// CHECK:       simt.read
tc.kernel prints_a_tile <tile, parameters = [v]> {
^bb0(%v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  tc.print [#tc.word a, #tc.word b] %t : !Lanes
  tc.return
}

!Tall = !tile.ring<512x64xf32, offsets = [4, 8, 16, 32, 64, 65536, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768], swizzle = 128>

// A TMA box has at most 256 rows, each within one swizzle.
// RULE 11 in copies: box[axis] == 1 << TMA_BOX_BITS or =>
// CHECK-LABEL: kernel several_boxes
// CHECK:       simt.describe %rows axes [1, 0] box [32, 256]
// CHECK-COUNT-4: simt.tma_load
tc.kernel several_boxes <tile, parameters = [rows, n]> {
^bb0(%rows: !tc.array<tensor, f32, [M, N]>, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Tall
  tile.fill %ring, %rows[%n, %n] : !Tall, !tc.array<tensor, f32, [M, N]>, si64, si64
  tc.return
}

!Flat = !tile.ring<2x64xf32, offsets = [4, 8, 16, 32, 64, 256, 128], swizzle = 128>

// RULE 11 in copies: axis == fast and 0 < placement.swizzle <= placement.plain(base) => False
// CHECK-LABEL: kernel long_rows
// CHECK:       simt.describe %rows axes [1, 0] box [32, 2]
// CHECK-COUNT-2: simt.tma_load
tc.kernel long_rows <tile, parameters = [rows, n]> {
^bb0(%rows: !tc.array<tensor, f32, [M, N]>, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Flat
  tile.fill %ring, %rows[%n, %n] : !Flat, !tc.array<tensor, f32, [M, N]>, si64, si64
  tc.return
}

// The box may start before the array, where the lanes take over.
// RULE 11 in bulk_stores: for axis in self.may_start_before] => for axis in ()]
// RULE 11 in bulk_stores: (self.space, start), self.adds => (self.space, start)
// RULE 11 in bulk_stores: if self.adds: => if False:
// RULE 1 in bulk_stores: builder.all_of(wanted, place.inside) => wanted
// RULE 11 in bulk_stores: self.builder.instruction("bulk_wait", 0) => pass
// RULE 10 in bulk_stores: self.builder.instruction("fence_async_global") => pass
// CHECK-LABEL: kernel bulk_add
// CHECK:       %[[INSIDE:.*]] = tc.apply ge %{{.*}} : si32, si32
// CHECK-NEXT:  tc.if %[[INSIDE]]
// CHECK:       simt.tma_store {{.*}} adds
// CHECK:       simt.update add relaxed {{.*}} mask
// CHECK:       bulk_wait [0]
// CHECK-NEXT:  fence_async_global
tc.kernel bulk_add <tile, parameters = [sums, n, v]> {
^bb0(%sums: !tc.array<atomic, f32, [64], strides = [unit], aligned = true>, %n: si64, %v: f32):
  %t = tile.broadcast %v : (f32) -> !Lanes
  tile.bulk_store %sums[%n] = %t kind add before [0] : !tc.array<atomic, f32, [64], strides = [unit], aligned = true>, !Lanes, si64
  tile.drain
  tc.return
}

// RULE 13 in realignment: self.in_row(columns, width + step) => self.in_row(columns, width)
// RULE 13 in realignment: margin=step => margin=0
// RULE 13 in realignment: read(self._covered) => read(None)
// CHECK-LABEL: kernel covers
// CHECK:       tc.constant 12 : si64
// CHECK:       %[[COVERED:.*]] = tc.apply and
// CHECK:       tc.constant 260 : si64
// CHECK:       tc.if
// CHECK-COUNT-3: simt.read {{.*}} width 4 in
// CHECK:       } else {
// CHECK-COUNT-3: simt.read {{.*}} width 4 mask %[[COVERED]]
// CHECK:       simt.window
// CHECK:       simt.read {{.*}} width 1 pad {{.*}} mask
tc.kernel covers <tile, parameters = [x, out, n]> {
^bb0(%x: !halves, %out: !halves_out, %n: si64):
  %t = tile.load %x[%n : si64] in !halves -> !Runs
  tile.store %out[%n : si64] = %t : !Runs in !halves_out
  tc.return
}

// RULE 13 in boxes: return array.ownership == "tensor" => return True
// CHECK-LABEL: kernel covers_only_a_tensor
// CHECK-NOT:   width 4
// CHECK:       tc.return
tc.kernel covers_only_a_tensor <tile, parameters = [out, n]> {
^bb0(%out: !halves_out, %n: si64):
  %t = tile.load %out[%n : si64] in !halves_out -> !Runs
  tc.return
}

// RULE 13 in boxes: and array.facts.strides[fast] == "unit" =>
// CHECK-LABEL: kernel covers_only_neighbours
// CHECK-NOT:   width 4
// CHECK:       tc.return
tc.kernel covers_only_neighbours <tile, parameters = [x, n]> {
^bb0(%x: !stepped, %n: si64):
  %t = tile.load %x[%n : si64] in !stepped -> !Runs
  tc.return
}

// RULE 13 in realignment: all_of(wanted, is_whole, fits) => all_of(wanted, fits)
// RULE 13 in realignment: all_of(wanted, is_whole, fits) => all_of(wanted, is_whole)
// CHECK-LABEL: kernel shifts_a_store
// CHECK:       simt.window
// CHECK:       %[[WHOLE:.*]] = tc.apply ne
// CHECK:       simt.write {{.*}} width 8 {{.*}} mask %[[WHOLE]]
// CHECK-NEXT:  tc.constant 8
// CHECK:       } else {
// CHECK:       %[[FITS:.*]] = tc.apply and %[[WHOLE]],
// CHECK-NEXT:  simt.write {{.*}} width 8 {{.*}} mask %[[FITS]]
tc.kernel shifts_a_store <tile, parameters = [out, n, v]> {
^bb0(%out: !halves_out, %n: si64, %v: f16):
  %t = tile.broadcast %v : (f16) -> !Runs
  tile.store %out[%n : si64] = %t : !Runs in !halves_out
  tc.return
}

// RULE 13 in boxes: is_masked_by_rows(op) and =>
// CHECK-LABEL: kernel shifts_under_one_mask
// CHECK-NOT:   width 8
// CHECK:       tc.return
tc.kernel shifts_under_one_mask <tile, parameters = [out, n, v, passes]> {
^bb0(%out: !halves_out, %n: si64, %v: f16, %passes: i1):
  %t = tile.broadcast %v : (f16) -> !Runs
  %mask = tile.broadcast %passes : (i1) -> !RunsMask
  tile.store %out[%n : si64] = %t : !Runs mask %mask : !RunsMask in !halves_out
  tc.return
}

// RULE 13 in boxes: and 1 << len(lanes) >= width =>
// CHECK-LABEL: kernel shifts_between_neighbours
// CHECK-NOT:   width 8
// CHECK:       tc.return
tc.kernel shifts_between_neighbours <tile, parameters = [out, n, v]> {
^bb0(%out: !halves_out, %n: si64, %v: f16):
  %t = tile.broadcast %v : (f16) -> !Apart
  tile.store %out[%n : si64] = %t : !Apart in !halves_out
  tc.return
}

// Only the acquire that follows a test may count on it.
// RULE 8 in traffic: builder.apply("not", self._is_next_full.get()) => self._is_next_full.get()
// RULE 8 in traffic: self._is_next_full.set(builder.constant(False, bool_)) => pass
// RULE 8 in traffic: = self._acquired.peek() => = self._released.peek()
// CHECK-LABEL: kernel tests_ahead
// CHECK:       %[[SLOT:.*]] = simt.alloc acquired_slot
// CHECK:       %[[FULL:.*]] = simt.alloc is_next_full
// CHECK:       simt.tma_load
// CHECK:       %[[FOUND:.*]] = simt.read %[[FULL]]
// CHECK-NEXT:  %[[MUST:.*]] = tc.apply not %[[FOUND]]
// CHECK:       simt.mbarrier wait {{.*}} mask %[[MUST]]
// CHECK:       simt.write %[[FULL]]
// CHECK:       simt.read %[[SLOT]]
// CHECK:       %[[TESTED:.*]] = simt.mbarrier_test
// CHECK:       simt.write %[[FULL]]{{.*}} = %[[TESTED]]
// CHECK-NEXT:  simt.product_wait
tc.kernel tests_ahead <tile, parameters = [x, n], warps = 4> {
^bb0(%x: !x, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Box
  tile.specialize producer {
    tc.for %n to %n step %n : si64, si64, si64 {
    ^bb1(%k: si64):
      tile.fill %ring, %x[%k] : !Box, !x, si64
      tc.yield
    }
    tc.yield
  } consumer {
    tc.for %n to %n step %n : si64, si64, si64 {
    ^bb2(%l: si64):
      %slot = tile.acquire %ring : (!Box) -> !Slot
      simt.product_wait 0 buffers %slot : !Slot
      tile.release %ring keep 0 : !Box
      tc.yield
    }
    tc.yield
  }
  tc.return
}

// RULE 14 in exchange: if builder.span > 1: => if False:
// RULE 14 in sending: builder.insert(hardware.MbarrierOp("wait", barrier, phase.get())) => pass
// RULE 14 in sending: phase.set(builder.apply("xor", phase.get(), 1)) => pass
// RULE 14 in sending: layout.registers + layout.threads => layout.registers
// CHECK-LABEL: kernel across_blocks
// CHECK:       simt.mbarrier init
// CHECK:       simt.send
// CHECK:       %[[BYTES:.*]] = tc.constant 256
// CHECK-NEXT:  simt.mbarrier arrive_expect {{.*}}, %[[BYTES]]
// CHECK:       simt.mbarrier wait
// CHECK:       tc.apply xor
// CHECK:       simt.write
// CHECK:       simt.read %{{.*}}shared
tc.kernel across_blocks <tile, parameters = [], warps = 1, span = 2> {
  %t = tc.constant 1.0 : !tile.tile<64xf32, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[32]]>
  %moved = tile.convert %t : (!tile.tile<64xf32, registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[32]]>) -> !tile.tile<64xf32, registers = [], lanes = [[32], [2], [4], [8], [16]], warps = [[1]]>
  tc.return
}

// RULE 15: and is_per_thread(op, self.kernel) => and False
// RULE 15 in threads: -threads if self._has_spare_warps else 0 => 0
// RULE 15: if op.across: => if False:
// RULE 15: new.attributes[DECLARED] = UnitAttr() => pass
// CHECK-LABEL: kernel spare_warps
// CHECK-SAME:  block = [96, 1, 1]
// CHECK:       simt.alloc own {{.*}} {declared}
// CHECK-NEXT:  tc.store %out
// CHECK-NEXT:  simt.barrier across grid
// CHECK:       tc.constant -32
// CHECK:       simt.write {{.*}} mask
tc.kernel spare_warps <simt, parameters = [out, n, v], block = [96, 1, 1], declared_block = [96, 1, 1], warps = 1> {
^bb0(%out: !out, %n: si64, %v: f32):
  %own = simt.alloc own align 16 : !tc.array<shared, f32, [3]>
  tc.store %out[%n : si64] = %v : f32 in !out
  simt.barrier across grid
  %t = tc.constant 0.0 : !V
  tile.store %out[%n : si64] = %t : !V in !out {inside = #tc.ints [0]}
  tc.return
}

// RULE 16 in tensor_products: self._memory.meet() => pass
// RULE 16 in tensor_unit: if sums: => if False:
// RULE 16 in tensor_memory: self.meet(self._lasting) => pass
// RULE 16: if self.tensors and not self.builder.roles.has_producer: => if False:
// CHECK-LABEL: kernel in_tensor_memory
// CHECK:       simt.columns
// CHECK:       simt.tensor_fence before
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  simt.tensor_fence after
// CHECK:       simt.tensor_mma f16 {{.*}} adds [0]
// CHECK:       simt.tensor_mma f16 {{.*}} adds [1]
// CHECK:       simt.mbarrier wait
// CHECK:       simt.tensor_load
// CHECK-NEXT:  simt.tensor_fence before
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  simt.tensor_fence after
// CHECK-NEXT:  simt.tensor_fence before
// CHECK-NEXT:  simt.barrier
// CHECK:       simt.free_columns
tc.kernel in_tensor_memory <tile, arch = sm_100a, warps = 4> {
  %left = tile.allocate_ring cp_async slots 1 sharers 1 copied_as <64x16xf16, registers = [[0, 1], [0, 2], [0, 4]], lanes = [[0, 8], [1, 0], [2, 0], [4, 0], [8, 0]], warps = [[16, 0], [32, 0]]> : !Left
  %right = tile.allocate_ring cp_async slots 1 sharers 1 copied_as <16x8xf16, registers = [[1, 0], [2, 0], [4, 0]], lanes = [[8, 0], [0, 1], [0, 2], [0, 4], [0, 0]], warps = []> : !Right
  %a = tile.acquire %left : (!Left) -> !A
  %b = tile.acquire %right : (!Right) -> !B
  %zeros = tc.constant 0.0 : !Acc
  %first = tile.mma %a, %b, %zeros on tcgen05 : (!A, !B, !Acc) -> !Pending
  %second = tile.mma %a, %b, %first on tcgen05 : (!A, !B, !Pending) -> !Pending
  %sum = simt.product_wait 0 for %second : !Pending buffers %a, %b : !A, !B -> !Acc
  tc.return
}

// RULE 16 in roles: each.claim() => pass
// RULE 16 in roles: each.clear_all() => pass
// CHECK-LABEL: kernel multiplier
// CHECK:       simt.mbarrier wait
// CHECK:       simt.tensor_commit
// CHECK:       simt.mbarrier wait
// CHECK:       simt.tensor_store
// CHECK:       simt.mbarrier arrive
// CHECK:       simt.tensor_load
// CHECK:       simt.tensor_store
tc.kernel multiplier <tile, arch = sm_100a, warps = 4> {
  %sums = tile.allocate_sums slots 1 of <64x8xf32, registers = [[0, 1], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]> : !simt.tensor_memory<8>
  tile.specialize producer {
    tc.yield
  } consumer {
    %sum = tile.collect %sums : (!simt.tensor_memory<8>) -> !Acc
    tc.yield
  } multiplier {
    tile.publish %sums : !simt.tensor_memory<8>
    tc.yield
  }
  tc.return
}

!Numbers = !tile.ring<128x32xf8E5M2, offsets = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], swizzle = 32>
!Rows8 = !tile.buffer<128x32xf8E5M2, offsets = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], swizzle = 32>
!Columns8 = !tile.buffer<32x128xf8E5M2, offsets = [32, 64, 128, 256, 512, 1024, 2048, 1, 2, 4, 8, 16], swizzle = 32>
!ScaleRing = !tile.ring<128x1xf8E8M0FNU, offsets = [1, 2, 4, 8, 16, 32, 64]>
!Scales = !tile.tile<128x1xf8E8M0FNU, registers = [[32, 0], [64, 0]], lanes = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warps = [[0, 0], [0, 0]]>

// RULE 17 in tensor_scales: self.barriers.await_empty(slot, phase) => pass
// RULE 17 in tensor_scales: self._tensors.fence("after") => pass
// RULE 17 in tensor_scales: builder.instruction("fence_async_shared") => pass
// RULE 17 in tensor_scales: self._tensors.fence("before") => pass
// RULE 17 in tensor_scales: hardware.MbarrierOp("wait", => hardware.MbarrierOp("arrive",
// RULE 17 in tensor_products: ring.copy(scales) => pass
// RULE 17 in tensor_products: ring.release() => pass
// RULE 17 in traffic: self._role == "scaler" => False
// CHECK-LABEL: kernel scaler
// CHECK:       simt.mbarrier wait
// CHECK:       simt.mbarrier wait
// CHECK:       simt.mbarrier wait %[[BARRIERS:[a-z_0-9]+]]
// CHECK-NOT:   simt.mbarrier
// CHECK:       simt.tensor_fence after
// CHECK:       simt.tensor_copy
// CHECK:       simt.tensor_mma mxf8f6f4
// CHECK:       simt.tensor_commit %[[BARRIERS]]
// CHECK:       fence_async_shared
// CHECK:       simt.mbarrier arrive
// CHECK:       simt.mbarrier wait %[[BARRIERS]]
// CHECK-NEXT:  simt.tensor_fence after
// CHECK:       simt.write {{.*}} width 16
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  simt.tensor_fence before
// CHECK:       simt.mbarrier arrive %[[BARRIERS]]
tc.kernel scaler <tile, arch = sm_100a, warps = 4> {
  %sums = tile.allocate_sums slots 1 of <128x128xf32> : !simt.tensor_memory<128>
  %slots = tile.allocate_scales slots 4 of [128, 1] and [128, 1] : !simt.tensor_memory<32>
  %ring = tile.allocate_ring tma slots 1 sharers 1 for multiplier : !Numbers
  %own = tile.allocate_ring tma slots 1 sharers 1 for scaler : !ScaleRing
  tile.specialize producer {
    tc.yield
  } consumer {
    tc.yield
  } multiplier {
    %a = tile.acquire %ring : (!Numbers) -> !Rows8
    %b = tile.view %a : (!Rows8) -> !Columns8
    tile.accumulate %a, %b onto %sums : !Rows8, !Columns8, !simt.tensor_memory<128> scales %slots : !simt.tensor_memory<32>
    tc.yield
  } scaler {
    tile.release %own keep 0 : !ScaleRing
    %ones = tc.constant 1.0 : !Scales
    tile.supply %ones, %ones into %slots : !Scales, !Scales, !simt.tensor_memory<32>
    tc.yield
  }
  tc.return
}
