!x = !tc.array<tensor, f32, [N]>
!total = !tc.array<atomic, f32, [N]>
!out = !tc.array<disjoint, f32, [N]>
!piece = !tc.array<partition, f32, [N], piece = [64]>
!shared = !tc.array<shared, f32, [64]>
!local = !tc.array<local, f32, [64]>

// Each op that has a check line is refused.
// RULE 1: ownership == "tensor" and effect != "read" => ownership == "tensor" and effect == "write"
// RULE 1: ownership == "tensor" and effect != "read" => ownership == "tensor" and is_atomic
// RULE 2: ownership == "atomic" and not is_atomic => False
// RULE 2: ("partition", "local") => ("partition",)
// RULE 3: not in _GLOBAL[track] => not in _GLOBAL["tile"]
// RULE 4: None if op.parent_op() is kernel else => None if True else
// RULE 4: (*op.operands, *op.results) => op.operands
// RULE 4: (*op.operands, *op.results) => op.results
// RULE 5: type(op) not in _TRACK_OPS[track] or => False or
// RULE 5: *simt.OPS, *tile.OPS)) - {tc.KernelOp, tc.ObserveOp} => *simt.OPS, *tile.OPS))
// RULE 5: FragmentType | PendingType => PendingType
// RULE 5: FragmentType | PendingType => FragmentType
// RULE 5: op.group is not None => False
// RULE 5: op.offset is not None => False
// RULE 5: op.kind.data in ("block", "blocks", "thread") and =>
// RULE 5: 0 <= op.axis.data < 3 => 0 <= op.axis.data
// RULE 5: 0 <= op.axis.data < 3 => op.axis.data < 3
// RULE 5: isinstance(op, tc.RequireOp) and op.parent_op() is not kernel => False
// RUN: not tilecc opt %s -p verify-ownership 2>&1 | filecheck %s
// CHECK: error[E0404]: `piece` is a partition array, which a simt kernel cannot take
// CHECK: error[E0404]: `passed` is a shared array
tc.kernel threads <simt, parameters = [x, total, out, piece, passed, flag]> {
^bb0(%x: !x, %total: !total, %out: !out, %piece: !piece, %passed: !shared, %flag: i1):
  %i = tc.position thread 0
  %local = simt.alloc local align 16 : !local
  %v = tc.load %x[%i : si64] in !x -> f32
  // CHECK: error[E0401]: cannot write to `x`
  tc.store %x[%i : si64] = %v : f32 in !x
  // CHECK: error[E0401]: cannot write to `x`
  %sum = tc.atomic add relaxed %x[%i : si64] with %v : f32 unsafe races in !x -> f32
  // CHECK: error[E0402]: plain read of `total`
  %seen = tc.load %total[%i : si64] in !total -> f32
  // CHECK: error[E0403]: atomic operation on `local`
  %own = tc.atomic add relaxed %local[%i : si64] with %v : f32 in !local -> f32
  // CHECK: error[E0404]: `simt.ptx` would give `out` a second name
  %address = simt.ptx "mov.u64 $0, $1;"(%out) : (!out) -> si64
  // CHECK: error[E0404]: `simt.ptx` would give `an array` a second name
  %alias = simt.ptx "mov.u64 $0, $1;"(%address) : (si64) -> !out
  // CHECK: error[E0703]: `simt.write` cannot be verified
  simt.write %out[%i : si64] width 1 = %v : f32 in !out
  // CHECK: error[E0703]: `tc.observe` cannot be verified
  tc.observe 0
  // CHECK-COUNT-2: error[E0703]: `tc.constant` cannot be verified
  %fragment = tc.constant 0.0 : !simt.fragment<4xf32>
  %pending = tc.constant 0.0 : !simt.pending<4xf32>
  // CHECK: error[E0703]: `simt.barrier` cannot be verified
  simt.barrier group [1, 32]
  // CHECK: error[E0703]: `simt.alloc` cannot be verified
  %placed = simt.alloc placed align 16 at 0 : !shared
  // CHECK-COUNT-4: error[E0703]: `tc.position` cannot be verified
  %grid = tc.position grid 0
  %strip = tc.position strip 0
  %fourth = tc.position thread 3
  %negative = tc.position thread -1
  tc.if %flag : i1 {
    // CHECK: error[E0404]: `simt.alloc` is not at the kernel's top level
    %inner = simt.alloc inner align 16 : !shared
    // CHECK: error[E0703]: `tc.require` cannot be verified
    tc.require %flag flag : i1
    tc.yield
  } else { tc.yield }
  // CHECK-NOT: error
  tc.return
}

// RULE 1 in accesses: tc.StoreOp | tile.StoreOp => tc.StoreOp
// RULE 2: ("partition", "local") => ("local",)
// RULE 5: operations, *tile.OPS)) - {tc.KernelOp, tc.ObserveOp} => operations, *tile.OPS))
// RULE 5: op.kind.data in ("block", "blocks") and =>
// RULE 5: and op.axis.data >= 0 =>
// RUN: sed '/^tc.kernel threads/,/^}/d' %s | not tilecc opt - -p verify-ownership 2>&1 | filecheck %s --check-prefix TILE
tc.kernel tiles <tile, parameters = [x, piece, v]> {
^bb0(%x: !x, %piece: !piece, %v: f32):
  %i = tc.position block 0
  %t = tile.load %piece[%i : si64] in !piece -> !tile.tile<64xf32>
  // TILE: error[E0401]: cannot write to `x`
  tile.store %x[%i : si64] = %t : !tile.tile<64xf32> in !x
  // TILE: error[E0403]: atomic operation on `piece`
  %old = tc.atomic add relaxed %piece[%i : si64] with %v : f32 in !piece -> f32
  // TILE: error[E0703]: `simt.barrier` cannot be verified
  simt.barrier
  // TILE: error[E0703]: `tc.observe` cannot be verified
  tc.observe 0
  // TILE-COUNT-2: error[E0703]: `tc.constant` cannot be verified
  %fragment = tc.constant 0.0 : !simt.fragment<4xf32>
  %pending = tc.constant 0.0 : !simt.pending<4xf32>
  // TILE-COUNT-2: error[E0703]: `tc.position` cannot be verified
  %thread = tc.position thread 0
  %negative = tc.position block -1
  // TILE-NOT: error
  tc.return
}

// RUN: sed '/^tc.kernel threads/,/^}/d; /^tc.kernel tiles/,/^}/d; /^tc.kernel chooses/,/^}/d; /^tc.kernel scratch/,/^}/d' %s | tilecc opt - -p verify-ownership
tc.kernel keeps_the_rules <simt, parameters = [x, total, out]> {
^bb0(%x: !x, %total: !total, %out: !out):
  %i = tc.position thread 0
  %shared = simt.alloc shared align 16 : !shared
  %n = tc.extent %x 0 : !x
  %v = tc.load %x[%i : si64] in !x -> f32
  tc.store %out[%i : si64] = %v : f32 in !out
  %old = tc.atomic add relaxed %total[%i : si64] with %v : f32 in !total -> f32
  %near = tc.atomic add relaxed %shared[%i : si64] with %v : f32 in !shared -> f32
  simt.barrier
  %holds = tc.apply ge %n, %n : si64, si64 -> i1
  tc.require %holds holds : i1
  %own = simt.alloc own align 16 : !local
  tc.store %own[%i : si64] = %v : f32 in !local
  tc.return
}

// RULE 6: or any(each.owner is not kernel.body.block for each in op.candidates) =>
// RULE 6: Counter([*accessed, => Counter([
// RULE 6: in accessed for each in op.candidates => in accessed for each in set(op.candidates)
// RULE 6: elif op.result in updated: => elif False:
// RUN: sed '/^tc.kernel threads/,/^}/d; /^tc.kernel tiles/,/^}/d' %s | not tilecc opt - -p verify-ownership 2>&1 | filecheck %s --check-prefix=CHOICE
tc.kernel chooses <simt, parameters = [a, b, c, d, i, v]> {
^bb0(%a: !out, %b: !out, %c: !out, %d: !out, %i: si64, %v: f32):
  // CHOICE: error[E0404]: `tc.choose` would give `b` a second name
  %either = tc.choose %i from %a, %b : (si64, !out, !out) -> !out
  tc.store %either[%i : si64] = %v : f32 in !out
  tc.store %b[%i : si64] = %v : f32 in !out
  // CHOICE: error[E0404]: `tc.choose` would give `c` a second name
  %twice = tc.choose %i from %c, %c : (si64, !out, !out) -> !out
  tc.store %twice[%i : si64] = %v : f32 in !out
  // CHOICE: error[E0404]: `tc.choose` takes parameters
  %nested = tc.choose %i from %either : (si64, !out) -> !out
  // CHOICE: error[E0404]: an atomic operation must name its array
  %counter = tc.choose %i from %d : (si64, !out) -> !out
  %old = tc.atomic add relaxed %counter[%i : si64] with %v : f32 in !out -> f32
  tc.return
}

// RULE 3: ownership == "local" and lanes_of(op) => False
// RULE 7: not has_parts or =>
// RULE 7: or block_of(op) is None =>
// RULE 7 in accesses: lanes_of(op)[0] > 1 => False
// RULE 8 in host_expressions: and not is_size =>
// RULE 8 in host_expressions: (is_size and dtype_of(value).is_float) => False
// RUN: sed -n '/^!/p; /^tc.kernel scratch/,/^}/p' %s | not tilecc opt - -p verify-ownership 2>&1 | filecheck %s --check-prefix SCRATCH
// SCRATCH-COUNT-2: the host cannot compute its size
// SCRATCH-COUNT-3: it does not name one block of the cluster
// SCRATCH: error[E0403]: tile access to `local`
tc.kernel scratch <simt, parameters = [n, f], cluster = 2> {
^bb0(%n: si64, %f: f32):
  %blocks = tc.position blocks 0
  %by_grid = simt.alloc by_grid align 16 sizes %blocks : si64 : !tc.array<shared, f32, [none]>
  %rounded = tc.cast %f : f32 -> si64
  %by_float = simt.alloc by_float align 16 sizes %rounded : si64 : !tc.array<shared, f32, [none]>
  %three = simt.alloc three align 16 : !tc.array<distributed, f32, [3]>
  %two = simt.alloc two align 16 : !tc.array<distributed, f32, [2]>
  %local = simt.alloc local align 16 : !local
  %each = tile.arange 0 : !tile.tile<2xsi64>
  %a = tc.load %three[%n : si64] in !tc.array<distributed, f32, [3]> -> f32
  %b = tc.load %two[%each : !tile.tile<2xsi64>] in !tc.array<distributed, f32, [2]> -> !tile.tile<2xf32>
  %c = tile.load %two[%n : si64] in !tc.array<distributed, f32, [2]> -> !tile.tile<2xf32>
  %d = tile.load %local[%n : si64] in !local -> !tile.tile<2xf32>
  tc.return
}
