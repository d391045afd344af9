// RUN: tilecc opt %s -p verify-columns | filecheck %s

!Mailbox = !tc.array<shared, ui8, [4]>
!Half = !simt.tensor_memory<256>
!Few = !simt.tensor_memory<8>

// RULE 1: and reserved[0].columns == freed[0].columns =>
// RULE 2: not isinstance(op, tc.ReturnOp) => True
// RULE 2: _expect(not is_use, => _expect(True,
// RULE 3: and place.stop <= reserved[0].columns.data =>
// RULE 4: _expect(not clash, => _expect(True,
// RUN: sed 's/free_columns 512/free_columns 256/' %s | not tilecc opt - -p verify-columns 2>&1 | filecheck %s --check-prefix FEWER
// FEWER: error[E0101]: tensor memory is not reserved and freed once
// RUN: sed 's/else { tc.yield }/else { tc.return }/' %s | not tilecc opt - -p verify-columns 2>&1 | filecheck %s --check-prefix RETURN
// RETURN: error[E0101]: tensor memory is not freed before this return
// RUN: sed 's/fence before$/fence before on %first : !Half/' %s | not tilecc opt - -p verify-columns 2>&1 | filecheck %s --check-prefix LATE
// LATE: error[E0101]: tensor memory is used after it is freed
// RUN: sed 's/base at 256/base at 508/' %s | not tilecc opt - -p verify-columns 2>&1 | filecheck %s --check-prefix PAST
// PAST: error[E0101]: tensor memory is used past its reservation
// RUN: sed 's/base at 256/base at 248/' %s | not tilecc opt - -p verify-columns 2>&1 | filecheck %s --check-prefix CLASH
// CLASH: error[E0101]: tensor memory is used for two things at once
// CHECK-LABEL: kernel sound
tc.kernel sound <tile, parameters = [base, flag]> {
^bb0(%base: si32, %flag: i1):
  %mailbox = simt.alloc mailbox align 4 : !Mailbox
  simt.reserve_columns 512 into %mailbox : !Mailbox
  %first = simt.columns %base at 0 : !Half
  %second = simt.columns %base at 256 : !Few
  tc.if %flag : i1 { tc.yield } else { tc.yield }
  simt.tensor_fence after on %first, %second : !Half, !Few
  simt.free_columns 512 from %base
  simt.tensor_fence before
  tc.return
}
