// RUN: tilecc opt %s -p number-checks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=NOTE --input-file %t

// CHECK: tc.check assert %flag() first site 0
// CHECK: tc.check division %flag() second site 1
// CHECK: tc.check step %flag() third site 2
// NOTE: note[N0101]: unsafe block: trusted
// NOTE: note[N0202]: this assertion is checked on the device
// NOTE: note[N0203]: the divisor is checked against zero
// NOTE: note[N0203]: the step is checked against zero
tc.kernel k <simt, parameters = [flag]> {
^entry(%flag: i1):
  tc.unsafe trusted
  tc.check assert %flag() first site 7 : i1
  tc.if %flag : i1 {
    tc.check division %flag() second : i1
    tc.yield
  } else {
    tc.yield
  }
  tc.check step %flag() third : i1
  tc.return
}
