// RUN: tilecc opt %s -p place-columns | filecheck %s

!Mailbox = !tc.array<shared, ui8, [4]>
!Half = !simt.tensor_memory<256>
!Few = !simt.tensor_memory<8>

// RULE 1 in live_ranges: if overlap(times[op], times[other]) => if False
// RULE 2: > COLUMNS: => > 2 * COLUMNS:
// RUN: sed 's/!Few = .*/!Few = !simt.tensor_memory<257>/' %s | not tilecc opt - -p place-columns 2>&1 | filecheck %s --check-prefix OVER
// OVER: error[E0801]: the kernel needs 544 columns of tensor memory, and there are 512
// CHECK-LABEL: kernel apart
// CHECK:       %first = simt.columns %base at 0
// CHECK-NEXT:  %second = simt.columns %base at 256
// CHECK:       %third = simt.columns %base at 0
tc.kernel apart <tile, parameters = [base]> {
^bb0(%base: si32):
  %first = simt.columns %base : !Half
  %second = simt.columns %base : !Few
  simt.tensor_fence after on %first, %second : !Half, !Few
  %third = simt.columns %base : !Half
  tc.return
}

// CHECK-LABEL: kernel few
// CHECK:       simt.reserve_columns 32
// CHECK:       simt.free_columns 32
tc.kernel few <tile, parameters = [base]> {
^bb0(%base: si32):
  %mailbox = simt.alloc mailbox align 4 : !Mailbox
  simt.reserve_columns 512 into %mailbox : !Mailbox
  %only = simt.columns %base : !simt.tensor_memory<8>
  simt.free_columns 512 from %base
  tc.return
}
