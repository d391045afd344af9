// RUN: tilecc opt %s -p vectorize-accesses | filecheck %s

!aligned = !tc.array<disjoint, f32, [N], strides = [unit], aligned = true>
!loose = !tc.array<disjoint, f32, [N], strides = [unit]>
!shared = !tc.array<shared, f32, [64]>
!local = !tc.array<local, f32, [64]>
!doubles = !tc.array<disjoint, f64, [N], strides = [unit], aligned = true>
!rows = !tc.array<disjoint, f32, [M, N], strides = [any, unit], aligned = true>

// RULE 4: builder.apply("sub", first.offsets, run.index(first)) => first.offsets
// RULE 4: first = in_order[0] => first = run[0]
// CHECK-LABEL: kernel merges
// CHECK:       %[[START:.*]] = tc.apply sub %odd,
// CHECK-NEXT:  simt.read %x[%[[START]] : si64] width 2
// CHECK-NOT:   simt.read
// CHECK:       %[[SWAPPED:.*]] = simt.pick %b, %a [0, 1]
// CHECK-NEXT:  simt.write %x[%even : si64] width 2 = %[[SWAPPED]]
// CHECK-NEXT:  tc.return
tc.kernel merges <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %a : f32 in !aligned
  simt.write %x[%even : si64] width 1 = %b : f32 in !aligned
  tc.return
}

// CHECK-LABEL: kernel in_place
// CHECK:       simt.read %x{{.*}} width 2
// CHECK:       simt.write %x{{.*}} width 2
tc.kernel in_place <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%even : si64] width 1 = %a : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %b : f32 in !aligned
  tc.return
}

// RULE 1: width, head.mask, head.pad) => width)
// RULE 1: value, width, head.mask) => value, width)
// CHECK-LABEL: kernel keeps_mask
// CHECK:       simt.read {{.*}} width 2 pad %v : f32 mask %flag
// CHECK:       simt.write {{.*}} width 2 {{.*}} mask %flag
tc.kernel keeps_mask <simt, parameters = [x, i, v, flag]> {
^bb0(%x: !aligned, %i: si64, %v: f32, %flag: i1):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 pad %v : f32 mask %flag : i1 in !aligned -> f32
  %b = simt.read %x[%odd : si64] width 1 pad %v : f32 mask %flag : i1 in !aligned -> f32
  simt.write %x[%even : si64] width 1 = %v : f32 mask %flag : i1 in !aligned
  simt.write %x[%odd : si64] width 1 = %v : f32 mask %flag : i1 in !aligned
  tc.return
}

// RULE 4: in_order[-1] => in_order[0]
// CHECK-LABEL: kernel value_comes_late
// CHECK:       tc.apply neg
// CHECK:       simt.write {{.*}} width 2
tc.kernel value_comes_late <simt, parameters = [x, i, v]> {
^bb0(%x: !aligned, %i: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  simt.write %x[%even : si64] width 1 = %v : f32 in !aligned
  %late = tc.apply neg %v : f32 -> f32
  simt.write %x[%odd : si64] width 1 = %late : f32 in !aligned
  tc.return
}

// RULE 1: (type(op), terms, => (terms,
// CHECK-LABEL: kernel read_and_write
// CHECK-NOT:   width 2
tc.kernel read_and_write <simt, parameters = [x, i, v]> {
^bb0(%x: !aligned, %i: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  simt.write %x[%even : si64] width 1 = %v : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// CHECK-LABEL: kernel two_arrays
// CHECK-NOT:   width 2
tc.kernel two_arrays <simt, parameters = [x, y, i]> {
^bb0(%x: !aligned, %y: !aligned, %i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  %b = simt.read %y[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 1: terms, op.mask, pad) => terms, pad)
// CHECK-LABEL: kernel two_masks
// CHECK-NOT:   width 2
tc.kernel two_masks <simt, parameters = [x, i, flag]> {
^bb0(%x: !aligned, %i: si64, %flag: i1):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%odd : si64] width 1 mask %flag : i1 in !aligned -> f32
  tc.return
}

// RULE 1: op.mask, pad), => op.mask),
// CHECK-LABEL: kernel two_pads
// CHECK-NOT:   width 2
tc.kernel two_pads <simt, parameters = [x, i, v, w, flag]> {
^bb0(%x: !aligned, %i: si64, %v: f32, %w: f32, %flag: i1):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 pad %v : f32 mask %flag : i1 in !aligned -> f32
  %b = simt.read %x[%odd : si64] width 1 pad %w : f32 mask %flag : i1 in !aligned -> f32
  tc.return
}

// RULE 2: (type(op), terms, => (type(op),
// CHECK-LABEL: kernel unrelated_offsets
// CHECK-NOT:   width 2
tc.kernel unrelated_offsets <simt, parameters = [x, i, j]> {
^bb0(%x: !aligned, %i: si64, %j: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %other = tc.apply mul %j, %double : si64, si64 -> si64
  %a = simt.read %x[%other : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2: and facts.multiple(by_offset[start].offsets) >= width =>
// CHECK-LABEL: kernel may_start_odd
// CHECK-NOT:   width 2
tc.kernel may_start_odd <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %next = tc.apply add %i, %one : si64, si64 -> si64
  %a = simt.read %x[%i : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2: return array.facts.aligned => return True
// CHECK-LABEL: kernel unaligned_array
// CHECK-NOT:   width 2
tc.kernel unaligned_array <simt, parameters = [loose, i]> {
^bb0(%loose: !loose, %i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %loose[%even : si64] width 1 in !loose -> f32
  %b = simt.read %loose[%odd : si64] width 1 in !loose -> f32
  tc.return
}

// RULE 2: and op.array.owner.alignment.data >= VECTOR_BYTES =>
// CHECK-LABEL: kernel unaligned_shared
// CHECK-NOT:   width 2
tc.kernel unaligned_shared <simt, parameters = [i]> {
^bb0(%i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %shared = simt.alloc shared align 4 : !shared
  %a = simt.read %shared[%even : si64] width 1 in !shared -> f32
  %b = simt.read %shared[%odd : si64] width 1 in !shared -> f32
  tc.return
}

// RULE 2: array.ownership == "shared" and =>
// CHECK-LABEL: kernel local_array
// CHECK-NOT:   width 2
tc.kernel local_array <simt, parameters = [i]> {
^bb0(%i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %local = simt.alloc local align 16 : !local
  %a = simt.read %local[%even : si64] width 1 in !local -> f32
  %b = simt.read %local[%odd : si64] width 1 in !local -> f32
  tc.return
}

// RULE 2: size_of(value) == 1 and =>
// CHECK-LABEL: kernel already_a_vector
// CHECK:       %b = simt.read {{.*}} width 1
tc.kernel already_a_vector <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 2 in !aligned -> !simt.fragment<2xf32>
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2: and _is_one_element(op) =>
// CHECK-LABEL: kernel fragments
// CHECK-NOT:   width 2
tc.kernel fragments <simt, parameters = [x]> {
^bb0(%x: !aligned):
  %zeros = tc.constant 0 : !simt.fragment<2xsi64>
  %ones = tc.constant 1 : !simt.fragment<2xsi64>
  %a = simt.read %x[%zeros : !simt.fragment<2xsi64>] width 1 in !aligned -> !simt.fragment<2xf32>
  %b = simt.read %x[%ones : !simt.fragment<2xsi64>] width 1 in !aligned -> !simt.fragment<2xf32>
  tc.return
}

// RULE 2: width = VECTOR_BYTES // dtype_of(group[0].array).itemsize => width = 4
// CHECK-LABEL: kernel over_16_bytes
// CHECK-COUNT-2: width 2
tc.kernel over_16_bytes <simt, parameters = [doubles]> {
^bb0(%doubles: !doubles):
  %at0 = tc.constant 0 : si64
  %v0 = simt.read %doubles[%at0 : si64] width 1 in !doubles -> f64
  %at1 = tc.constant 1 : si64
  %v1 = simt.read %doubles[%at1 : si64] width 1 in !doubles -> f64
  %at2 = tc.constant 2 : si64
  %v2 = simt.read %doubles[%at2 : si64] width 1 in !doubles -> f64
  %at3 = tc.constant 3 : si64
  %v3 = simt.read %doubles[%at3 : si64] width 1 in !doubles -> f64
  tc.return
}

// RULE 3: current.clear() => pass
// CHECK-LABEL: kernel barrier_between
// CHECK-NOT:   width 2
tc.kernel barrier_between <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.barrier
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// CHECK-LABEL: kernel atomic_between
// CHECK-NOT:   width 2
tc.kernel atomic_between <simt, parameters = [x, i, j, v]> {
^bb0(%x: !aligned, %i: si64, %j: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  %old = simt.update add relaxed %x[%j : si64] with %v : f32 in !aligned -> f32
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// CHECK-LABEL: kernel exit_between
// CHECK-NOT:   width 2
tc.kernel exit_between <simt, parameters = [x, i, v, flag]> {
^bb0(%x: !aligned, %i: si64, %v: f32, %flag: i1):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  simt.write %x[%even : si64] width 1 = %v : f32 in !aligned
  tc.if %flag : i1 { tc.return } else { tc.yield }
  simt.write %x[%odd : si64] width 1 = %v : f32 in !aligned
  tc.return
}

// RULE 3: terms == self.written_terms and =>
// CHECK-LABEL: kernel any_write_between
// CHECK-NOT:   width 2
tc.kernel any_write_between <simt, parameters = [x, i, j, v]> {
^bb0(%x: !aligned, %i: si64, %j: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%j : si64] width 1 = %v : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 3: and constant not in self.written =>
// CHECK-LABEL: kernel own_write_between
// CHECK-NOT:   width 2
tc.kernel own_write_between <simt, parameters = [x, i, v]> {
^bb0(%x: !aligned, %i: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %v : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// CHECK-LABEL: kernel read_between_writes
// CHECK-NOT:   width 2
tc.kernel read_between_writes <simt, parameters = [x, i, v]> {
^bb0(%x: !aligned, %i: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  simt.write %x[%even : si64] width 1 = %v : f32 in !aligned
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%odd : si64] width 1 = %v : f32 in !aligned
  tc.return
}

// `odd + 2^63 + 2^63` is `odd`.
// RULE 3 in linear_forms: _wrapped(c) => c
// CHECK-LABEL: kernel wraps_onto_the_same
// CHECK-NOT:   width 2
tc.kernel wraps_onto_the_same <simt, parameters = [x, i, v]> {
^bb0(%x: !aligned, %i: si64, %v: f32):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %odd = tc.apply add %even, %one : si64, si64 -> si64
  %least = tc.constant -9223372036854775808 : si64
  %far = tc.apply sub %odd, %least : si64, si64 -> si64
  %same = tc.apply sub %far, %least : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  simt.write %x[%same : si64] width 1 = %v : f32 in !aligned
  %b = simt.read %x[%odd : si64] width 1 in !aligned -> f32
  tc.return
}

// An i32 sum wraps elsewhere than its offsets would.
// RULE 2 in linear_forms: and dtype_of(value).bits == 64 =>
// CHECK-LABEL: kernel narrow_sum
// CHECK-NOT:   width 2
tc.kernel narrow_sum <simt, parameters = [x, word]> {
^bb0(%x: !aligned, %word: si32):
  %double = tc.constant 2 : si32
  %even = tc.apply mul %word, %double : si32, si32 -> si32
  %one = tc.constant 1 : si32
  %odd = tc.apply add %even, %one : si32, si32 -> si32
  %a = simt.read %x[%even : si32] width 1 in !aligned -> f32
  %b = simt.read %x[%odd : si32] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in linear_forms: d if name == "add" else -d => d
// CHECK-LABEL: kernel subtracts
// CHECK-NOT:   width 2
tc.kernel subtracts <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %double = tc.constant 2 : si64
  %even = tc.apply mul %i, %double : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %below = tc.apply sub %even, %one : si64, si64 -> si64
  %a = simt.read %x[%even : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%below : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in patterns: "or": _or, => "or": _and,
// CHECK-LABEL: kernel or_with_anything
// CHECK-NOT:   width 2
tc.kernel or_with_anything <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %two = tc.constant 2 : si64
  %start = tc.apply or %two, %i : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in patterns: both = join(a.pattern, b.pattern) => both = b.pattern
// CHECK-LABEL: kernel selects_anything
// CHECK-NOT:   width 2
tc.kernel selects_anything <simt, parameters = [x, i, flag]> {
^bb0(%x: !aligned, %i: si64, %flag: i1):
  %two = tc.constant 2 : si64
  %start = tc.apply select %flag, %i, %two : i1, si64, si64 -> si64
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in patterns: "floordiv": _quotient, => "floordiv": _either,
// CHECK-LABEL: kernel quotient
// CHECK-NOT:   width 2
tc.kernel quotient <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %two = tc.constant 2 : si64
  %double = tc.constant 2 : si64
  %twice = tc.apply mul %i, %double : si64, si64 -> si64
  %start = tc.apply floordiv %twice, %two : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in patterns: _shift(_quotient) => _shift(_product)
// CHECK-LABEL: kernel shifts_right
// CHECK-NOT:   width 2
tc.kernel shifts_right <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %two = tc.constant 2 : si64
  %start = tc.apply shr %i, %two : si64, si64 -> si64
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in seeds: if stride == "aligned" else 1 =>
// CHECK-LABEL: kernel any_stride
// CHECK-NOT:   width 2
tc.kernel any_stride <simt, parameters = [x, rows]> {
^bb0(%x: !aligned, %rows: !rows):
  %start = simt.stride %rows 0 : !rows
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// CHECK-LABEL: kernel any_extent
// CHECK-NOT:   width 2
tc.kernel any_extent <simt, parameters = [x]> {
^bb0(%x: !aligned):
  %start = tc.extent %x 0 : !aligned
  %one = tc.constant 1 : si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}

// RULE 2 in fixpoint: min(start.pattern.modulus, step.pattern.multiple) => start.pattern.modulus
// RULE 2 in fixpoint: residue = start.pattern.residue % modulus => residue = 0
// CHECK-LABEL: kernel odd_start_or_step
// CHECK-NOT:   width 2
tc.kernel odd_start_or_step <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %two = tc.constant 2 : si64
  tc.for %two to %i step %one : si64, si64, si64 {
  ^bb1(%k: si64):
    %next = tc.apply add %k, %one : si64, si64 -> si64
    %a = simt.read %x[%k : si64] width 1 in !aligned -> f32
    %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
    tc.yield
  }
  tc.for %one to %i step %two : si64, si64, si64 {
  ^bb1(%k: si64):
    %next = tc.apply add %k, %one : si64, si64 -> si64
    %a = simt.read %x[%k : si64] width 1 in !aligned -> f32
    %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel carried
// CHECK-NOT:   width 2
tc.kernel carried <simt, parameters = [x, i, j]> {
^bb0(%x: !aligned, %i: si64, %j: si64):
  %one = tc.constant 1 : si64
  %two = tc.constant 2 : si64
  %last = tc.for %two to %i step %two : si64, si64, si64 carry %j : si64 -> si64 {
  ^bb1(%k: si64, %at: si64):
    %next = tc.apply add %at, %one : si64, si64 -> si64
    %a = simt.read %x[%at : si64] width 1 in !aligned -> f32
    %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
    tc.yield %at : si64
  }
  tc.return
}

// CHECK-LABEL: kernel in_shared_memory
// CHECK:       simt.read {{.*}} width 2
// CHECK:       %c = simt.read {{.*}} width 2
// CHECK:       %d = simt.read {{.*}} width 1
tc.kernel in_shared_memory <simt, parameters = [flag]> {
^bb0(%flag: i1):
  %s = simt.alloc s align 16 : !shared
  %zero = tc.constant 0 : si64
  %one = tc.constant 1 : si64
  %a = simt.read %s[%zero : si64] width 1 in !shared -> f32
  tc.check assert %flag() between : i1
  %b = simt.read %s[%one : si64] width 1 in !shared -> f32
  simt.barrier
  %c = simt.read %s[%zero : si64] width 2 in !shared -> !simt.fragment<2xf32>
  %d = simt.read %s[%one : si64] width 1 in !shared -> f32
  tc.return
}

// CHECK-LABEL: kernel any_shift
// CHECK-NOT:   width 2
tc.kernel any_shift <simt, parameters = [x, i]> {
^bb0(%x: !aligned, %i: si64):
  %one = tc.constant 1 : si64
  %back = tc.constant -1 : si64
  %shifted = tc.apply shl %i, %i : si64, si64 -> si64
  %far = tc.apply shl %i, %back : si64, si64 -> si64
  %start = tc.apply add %shifted, %far : si64, si64 -> si64
  %next = tc.apply add %start, %one : si64, si64 -> si64
  %a = simt.read %x[%start : si64] width 1 in !aligned -> f32
  %b = simt.read %x[%next : si64] width 1 in !aligned -> f32
  tc.return
}
