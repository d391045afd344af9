// RUN: tilecc opt %s -p allocate-shared | filecheck %s
// RUN: sed 's/sm_90a/sm_89/' %s | not tilecc opt - -p allocate-shared 2>&1 | filecheck %s --check-prefix SMALL

// CHECK:      shared_bytes = 120115
// CHECK-NEXT: simt.alloc odd align 16 at 120112
// CHECK-NEXT: simt.alloc placed align 16 at 0
// CHECK-NEXT: simt.alloc own align 16 :
// SMALL:      error[E0801]: the kernel needs 120,115 bytes of shared memory, and sm_89 has 101,376
tc.kernel places <simt, arch = sm_90a> {
  %odd = simt.alloc odd align 16 : !tc.array<shared, ui8, [3]>
  %placed = simt.alloc placed align 16 at 0 : !tc.array<shared, ui8, [120100]>
  %own = simt.alloc own align 16 : !tc.array<local, f32, [64]>
  tc.return
}
