// A buffer takes over a dead one's memory, after a barrier; a live one keeps its own.
// RUN: tilecc opt %s -p place-scratch | filecheck %s

!S = !tc.array<shared, ui8, [1024]>

tc.kernel k <tile, parameters = [at], warps = 4> {
^bb0(%at: si32):
  %lasting = simt.alloc lasting align 16 : !S
  %first = simt.alloc first align 16 : !S
  %value = simt.read %first[%at : si32] width 1 in !S -> f32
  %second = simt.alloc second align 16 : !S
  simt.write %second[%at : si32] width 1 = %value : f32 in !S
  simt.write %lasting[%at : si32] width 1 = %value : f32 in !S
  tc.return
}

// CHECK: simt.alloc lasting align 16 at 0
// CHECK-NEXT: simt.alloc first align 16 at 1024
// CHECK-NEXT: simt.read
// CHECK-NEXT: simt.barrier
// CHECK-NEXT: simt.alloc second align 16 at 1024
