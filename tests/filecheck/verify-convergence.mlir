// RUN: tilecc opt %s -p verify-convergence | filecheck %s

// The first warp takes the branch as a whole: enough for a warp barrier, but not for a block's.
// RULE 1: elif found: => elif False:
// RULE 3: and not find_divergences(assuming) =>
// RUN: sed 's/simt.warp_barrier/simt.barrier/' %s | not tilecc opt - -p verify-convergence 2>&1 | filecheck %s --check-prefix BLOCK
// BLOCK: error[E0501]: not every thread of the block reaches this barrier
// CHECK-LABEL: kernel first_warp
tc.kernel first_warp <simt, parameters = [n], block = [64, 1, 1]> {
^bb0(%n: si64):
  %t = tc.position thread 0
  %lanes = tc.constant 32 : si64
  %first = tc.apply lt %t, %lanes : si64, si64 -> i1
  tc.if %first : i1 {
    simt.warp_barrier
    tc.yield
  } else { tc.yield }
  %block = tc.position block 0
  %row = tc.apply mul %block, %n : si64, si64 -> si64
  %later = tc.apply gt %row, %n : si64, si64 -> i1
  tc.if %later : i1 {
    simt.barrier
    tc.yield
  } else { tc.yield }
  tc.return
}

// RULE 2: _expect_whole_groups(kernel) models => models
// RUN: sed 's/\[96,/[80,/' %s | not tilecc opt - -p verify-convergence 2>&1 | filecheck %s --check-prefix PART
// PART: error[E0503]: a warp operation needs whole warps, but the block has 80 threads
// CHECK-LABEL: kernel whole_warps
tc.kernel whole_warps <simt, block = [96, 1, 1]> {
  simt.warp_barrier
  tc.return
}

// A block's barrier needs no whole warps.
// CHECK-LABEL: kernel part_of_a_warp
tc.kernel part_of_a_warp <simt, block = [48, 1, 1]> {
  simt.barrier
  tc.return
}

// `row + t >= row` for every thread, unless the sum wraps.
// RULE 3: for added in models.adopt(assuming): => for added in ():
// CHECK-LABEL: kernel assumes_no_overflow
// CHECK:       tc.require
tc.kernel assumes_no_overflow <simt, parameters = [n], block = [64, 1, 1]> {
^bb0(%n: si64):
  %t = tc.position thread 0
  %block = tc.position block 0
  %row = tc.apply mul %block, %n : si64, si64 -> si64
  %at = tc.apply add %row, %t : si64, si64 -> si64
  %later = tc.apply ge %at, %row : si64, si64 -> i1
  tc.if %later : i1 {
    simt.barrier
    tc.yield
  } else { tc.yield }
  tc.return
}

// RULE 4 in convergence: or list(_disagreements(model, solver)) =>
// RUN: sed 's/position block 2/position thread 0/' %s | not tilecc opt - -p verify-convergence 2>&1 | filecheck %s --check-prefix OWN
// OWN: error[E0505]: `own` differs between the threads
// CHECK-LABEL: kernel shared_scalar
tc.kernel shared_scalar <simt, block = [64, 1, 1]> {
  %own = tc.position block 2
  %t = tile.broadcast %own : (si64) -> !tile.tile<4xsi64>
  tc.return
}
