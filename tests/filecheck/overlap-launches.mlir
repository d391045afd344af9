// RUN: tilecc opt %s -p overlap-launches | filecheck %s

!x = !tc.array<tensor, f32, [N]>
!out = !tc.array<disjoint, f32, [N]>
!s = !tc.array<shared, ui8, [1024]>

// RULE 1: and array_of(op.array).is_global ) => and False)
// RULE 2: builder.insert(hardware.InstructionOp("wait_for_previous_grid")) => pass
// CHECK-LABEL: kernel waits
// CHECK:       simt.read %s
// CHECK-NEXT:  wait_for_previous_grid
// CHECK-NEXT:  launch_next_grid
// CHECK-NEXT:  simt.read %x
tc.kernel waits <simt, parameters = [x, i]> {
^bb0(%x: !x, %i: si64):
  %s = simt.alloc s align 16 : !s
  %u = simt.read %s[%i : si64] width 1 in !s -> f32
  %v = simt.read %x[%i : si64] width 1 in !x -> f32
  tc.return
}

// RULE 1: , tc.ReturnOp) => )
// CHECK-LABEL: kernel ends
// CHECK:       launch_next_grid
// CHECK-NEXT:  tc.return
tc.kernel ends <simt> {
  simt.barrier
  tc.return
}

// RULE 1: any(map(_reaches_outside, op.walk())) => _reaches_outside(op)
// CHECK-LABEL: kernel in_branch
// CHECK:       launch_next_grid
// CHECK-NEXT:  tc.if
tc.kernel in_branch <simt, parameters = [flag]> {
^bb0(%flag: i1):
  tc.if %flag : i1 { tc.return } else { tc.yield }
  tc.return
}

// RULE 1: tc.CheckOp, =>
// CHECK-LABEL: kernel checks
// CHECK:       launch_next_grid
// CHECK-NEXT:  tc.check
tc.kernel checks <simt, parameters = [flag]> {
^bb0(%flag: i1):
  tc.check assert %flag() reported : i1
  tc.return
}

// RULE 1: tc.PrintOp, =>
// CHECK-LABEL: kernel prints
// CHECK:       launch_next_grid
// CHECK-NEXT:  tc.print
tc.kernel prints <simt> {
  tc.print [#tc.word hello]
  tc.return
}

// RULE 1: simt.PtxOp, =>
// CHECK-LABEL: kernel assembly
// CHECK:       launch_next_grid
// CHECK-NEXT:  simt.ptx
tc.kernel assembly <simt> {
  simt.ptx "membar.gl;"() : () -> ()
  tc.return
}

// RULE 1: , hardware.CopyAsyncOp =>
// CHECK-LABEL: kernel copies
// CHECK:       launch_next_grid
// CHECK-NEXT:  simt.copy_async
tc.kernel copies <simt, parameters = [x, s, i]> {
^bb0(%x: !x, %s: !s, %i: si32):
  simt.copy_async %x[%i] into %s[%i] lengths %i : !x, si32, !s, si32, si32
  tc.return
}

// RULE 1: hardware.TmaLoadOp, =>
// CHECK-LABEL: kernel tma_loads
// CHECK:       launch_next_grid
// CHECK-NEXT:  simt.tma_load
tc.kernel tma_loads <simt, parameters = [map, s, i]> {
^bb0(%map: !simt.tensor_map, %s: !s, %i: si32):
  simt.tma_load %map[%i] into %s[%i] signal %s[%i] : !simt.tensor_map, si32, !s, si32, !s, si32
  tc.return
}

// RULE 1: hardware.TmaStoreOp, =>
// CHECK-LABEL: kernel tma_stores
// CHECK:       launch_next_grid
// CHECK-NEXT:  simt.tma_store
tc.kernel tma_stores <simt, parameters = [map, s, i]> {
^bb0(%map: !simt.tensor_map, %s: !s, %i: si32):
  simt.tma_store %map[%i] from %s[%i] : !simt.tensor_map, si32, !s, si32
  tc.return
}

// CHECK-LABEL: kernel streams
// CHECK-NOT:   simt.instruction
tc.kernel streams <simt, parameters = [out, x, n]> {
^bb0(%out: !out, %x: !x, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%i: si64):
    %v = simt.read %x[%i : si64] width 1 in !x -> f32
    simt.write %out[%i : si64] width 1 = %v : f32 in !out
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel ladder
// CHECK-NOT:   simt.instruction
tc.kernel ladder <simt, parameters = [x, n]> {
^bb0(%x: !x, %n: si64):
  %v = simt.read %x[%n : si64] width 1 in !x -> f32
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%i: si64):
    simt.barrier
    tc.yield
  }
  tc.return
}

// RULE 3: kernel.target.capability < 90 or =>
// CHECK-LABEL: kernel ampere
// CHECK-NOT:   simt.instruction
tc.kernel ampere <simt, arch = sm_80> {
  tc.return
}

// RULE 4: or settings.cooperative =>
// CHECK-LABEL: kernel cooperative
// CHECK-NOT:   simt.instruction
tc.kernel cooperative <simt, cooperative = true> {
  tc.return
}

// RULE 5: tensor_memory.ReserveOp, =>
// CHECK-LABEL: kernel reserves
// CHECK:       launch_next_grid
// CHECK-NEXT:  simt.reserve_columns
tc.kernel reserves <tile, arch = sm_100a> {
  %mailbox = simt.alloc mailbox align 4 : !tc.array<shared, ui8, [4]>
  simt.reserve_columns 32 into %mailbox : !tc.array<shared, ui8, [4]>
  tc.return
}
