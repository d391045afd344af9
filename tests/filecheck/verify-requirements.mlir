// RUN: not tilecc opt %s -p verify-requirements 2>&1 | filecheck %s

// CHECK: error[E0702]: no launch can meet these requirements
// CHECK: given this
// CHECK: this can never hold as well
tc.kernel k <simt, parameters = [x, n]> {
^entry(%x: !tc.array<tensor, f32, [M]>, %n: si64):
  %zero = tc.constant 0 : si64
  %length = tc.extent %x 0 : !tc.array<tensor, f32, [M]>
  %covers = tc.apply ge %n, %length : si64, si64 -> i1
  tc.require %covers "n covers x" : i1
  %negative = tc.apply lt %n, %zero : si64, si64 -> i1
  tc.require %negative "n is negative" : i1
  tc.return
}
