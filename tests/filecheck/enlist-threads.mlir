// RUN: tilecc opt %s -p enlist-threads | filecheck %s

// RULE 1: if block[1:] != (1, 1) else () => if False else ()
// RULE 2: 1 << log2(prod(block) // WARP_SIZE) => prod(block) // WARP_SIZE
// RULE 3: "any" if row * array.dtype.itemsize % VECTOR_BYTES else "aligned" => "aligned"
// CHECK-LABEL: kernel three_warps
// CHECK-SAME:  block = [96, 1, 1], declared_block = [16, 6, 1], warps = 2
// CHECK:       strides = [aligned, any, unit], aligned = true
// CHECK-NEXT:  tc.position thread 0
// CHECK-NEXT:  tc.constant 16
// CHECK-NEXT:  tc.apply floordiv
tc.kernel three_warps <simt, block = [16, 6, 1]> {
  %s = simt.alloc s align 16 : !tc.array<shared, f32, [2, 4, 3]>
  %y = tc.position thread 1
  %t = tc.constant 0.0 : !tile.tile<4xf32>
  tc.return
}

// CHECK-LABEL: kernel no_tiles
// CHECK-NOT:   warps
tc.kernel no_tiles <simt, block = [16, 6, 1]> {
  tc.return
}
