// RUN: not tilecc opt %s -p verify-ownership 2>&1 | filecheck %s
// RUN: sed '/^  .. Each of these/,/^  simt.write/d' %s | tilecc opt - -p verify-ownership

tc.kernel k <simt, parameters = [x, total, out]> {
^entry(%x: !tc.array<tensor, f32, [M]>, %total: !tc.array<atomic, f32, [N]>, %out: !tc.array<disjoint, f32, [N]>):
  %i = tc.position thread 0
  %v = tc.load %x[%i : si64] in !tc.array<tensor, f32, [M]> -> f32
  tc.store %out[%i : si64] = %v : f32 in !tc.array<disjoint, f32, [N]>
  %old = tc.atomic add relaxed %total[%i : si64] with %v : f32 in !tc.array<atomic, f32, [N]> -> f32

  // Each of these is refused.
  // CHECK: error[E0401]: cannot write to `x`
  tc.store %x[%i : si64] = %v : f32 in !tc.array<tensor, f32, [M]>
  // CHECK: error[E0401]: cannot write to `x`
  // CHECK: tc.atomic
  %sum = tc.atomic add relaxed %x[%i : si64] with %v : f32 unsafe races in !tc.array<tensor, f32, [M]> -> f32
  // CHECK: error[E0402]: plain read of `total`
  %seen = tc.load %total[%i : si64] in !tc.array<atomic, f32, [N]> -> f32
  // CHECK: error[E0404]: `simt.ptx` would give `out` a second name
  %alias = simt.ptx "mov.u64 $0, $1;"(%out) : (!tc.array<disjoint, f32, [N]>) -> !tc.array<disjoint, f32, [N]>
  // CHECK: error[E0703]: `simt.write` cannot be verified
  simt.write %x[%i : si64] width 1 = %v : f32 in !tc.array<tensor, f32, [M]>
  tc.return
}
