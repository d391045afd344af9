// RUN: tilecc opt %s -p allocate-shared | filecheck %s

// RULE 1: if op.offset is None: => if True:
// RULE 1: op.offset.data + sizes[op] for op => 0 for op
// RULE 2: + -end % op.alignment.data =>
// RULE 2: end = op.offset.data + sizes[op] => end = op.offset.data
// RULE 3 in footprint: if array.ownership != "local" =>
// CHECK-LABEL: kernel places
// CHECK-SAME:  shared_bytes = 132
// CHECK-NEXT:  simt.alloc odd align 16 at 112
// CHECK-NEXT:  simt.alloc placed align 16 at 0
// CHECK-NEXT:  simt.alloc own align 16 :
// CHECK-NEXT:  simt.alloc last align 16 at 128
tc.kernel places <simt> {
  %odd = simt.alloc odd align 16 : !tc.array<shared, ui8, [3]>
  %placed = simt.alloc placed align 16 at 0 : !tc.array<shared, ui8, [100]>
  %own = simt.alloc own align 16 : !tc.array<local, f32, [64]>
  %last = simt.alloc last align 16 : !tc.array<shared, f32, [1]>
  tc.return
}

// RULE 4: end > kernel.target.shared_bytes => False
// RUN: sed 's/\[101376\]/[101377]/' %s | not tilecc opt - -p allocate-shared 2>&1 | filecheck %s --check-prefix OVER
// OVER: error[E0801]: the kernel needs 101,377 bytes of shared memory, and sm_89 has 101,376
// CHECK-LABEL: kernel full
// CHECK-SAME:  shared_bytes = 101376
tc.kernel full <simt, arch = sm_89> {
  %all = simt.alloc all align 16 : !tc.array<shared, ui8, [101376]>
  tc.return
}

// RULE 5: (bool(op.sizes), -op.alignment.data) => -op.alignment.data
// CHECK-LABEL: kernel sized_come_last
// CHECK:       simt.alloc sized align 16 at 16
// CHECK-NEXT:  simt.alloc fixed align 16 at 0
tc.kernel sized_come_last <simt, parameters = [n]> {
^bb0(%n: si64):
  %sized = simt.alloc sized align 16 sizes %n : si64 : !tc.array<shared, f32, [none]>
  %fixed = simt.alloc fixed align 16 : !tc.array<shared, f32, [3]>
  tc.return
}
