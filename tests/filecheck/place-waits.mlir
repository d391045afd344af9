// RUN: tilecc opt %s -p place-waits | filecheck %s

!x = !tc.array<tensor, f16, [N]>
!Ring = !tile.ring<64x64xf16, offsets = []>
!Buffer = !tile.buffer<64x64xf16, offsets = []>
!T = !tile.tile<64x64xf16>
!Acc = !tile.tile<64x64xf32>

// RULE 2: _wait(inner, _instructions(flight), [], []) => pass
// RULE 2: keep=1 => keep=0
// RULE 2: outer.insert(staging.ReleaseOp(ring)) => pass
// RULE 2: lasting + copied => copied
// RULE 3: and op.keep.data and => and False and
// CHECK-LABEL: kernel in_flight
// CHECK:       %[[START:.*]] = simt.pend %c
// CHECK-NEXT:  tc.for {{.*}} carry %[[START]] : !simt.pending
// CHECK-NOT:   simt.pend %
// CHECK:       tile.mma
// CHECK-NEXT:  simt.product_wait 1
// CHECK-NEXT:  tile.release %ring keep 1
// CHECK-NEXT:  tc.yield
// CHECK:       simt.product_wait 0 for %sum : {{.*}} buffers %a :
// CHECK-NEXT:  tile.release %ring keep 0
tc.kernel in_flight <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 1: p.result in used or =>
// RULE 1: and constant_of(product.accumulator) != 0 => and False
// CHECK-LABEL: kernel result_used
// CHECK:       %[[C:.*]] = simt.pend %c
// CHECK-NEXT:  %first = tile.mma %a, %a, %[[C]]
// CHECK-NEXT:  tc.constant
// CHECK-NEXT:  %second = tile.mma %a, %a, %zeros
// CHECK-NEXT:  simt.product_wait 1 for %first
// CHECK-NEXT:  tc.if
// CHECK:       simt.product_wait 0 for %second
// CHECK-NEXT:  tc.return
tc.kernel result_used <tile, parameters = [a, c, flag]> {
^bb0(%a: !Buffer, %c: !Acc, %flag: i1):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %zeros = tc.constant 0.0 : !Acc
  %second = tile.mma %a, %a, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.if %flag : i1 {
    tc.print [#tc.word a, #tc.word b] %first : !Acc
    tc.yield
  } else { tc.yield }
  tc.return
}

// CHECK-LABEL: kernel chain
// CHECK:       %first = tile.mma
// CHECK-NEXT:  %second = tile.mma %a, %a, %first
// CHECK-NEXT:  simt.product_wait 0 for %second :
tc.kernel chain <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %second = tile.mma %a, %a, %first on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 1: and op.accumulator.has_one_use() =>
// CHECK-LABEL: kernel link_used_again
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0 for %first
tc.kernel link_used_again <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %second = tile.mma %a, %a, %first on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %first : !Acc
  tc.return
}

// RULE 1: and is_async(op) and op.accumulator => and op.accumulator
// CHECK-LABEL: kernel onto_another_unit
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0 for %first
// CHECK-NEXT:  on mma_sync {{.*}} -> !tile.tile
// CHECK-NEXT:  tc.return
tc.kernel onto_another_unit <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %second = tile.mma %a, %a, %first on mma_sync : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 1: op.next_op is None or =>
// CHECK-LABEL: kernel block_ends
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tc.yield
tc.kernel block_ends <tile, parameters = [a, c, flag]> {
^bb0(%a: !Buffer, %c: !Acc, %flag: i1):
  tc.if %flag : i1 {
    %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield
  } else { tc.yield }
  tc.return
}

// RULE 1: or may_exit(op) or => or
// CHECK-LABEL: kernel may_exit
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tc.if
tc.kernel may_exit <tile, parameters = [a, c, flag]> {
^bb0(%a: !Buffer, %c: !Acc, %flag: i1):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.if %flag : i1 { tc.return } else { tc.yield }
  tc.return
}

// RULE 1: or (op.regions and any(map(is_async, op.walk()))) =>
// CHECK-LABEL: kernel nested_product
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tc.if
tc.kernel nested_product <tile, parameters = [a, c, flag]> {
^bb0(%a: !Buffer, %c: !Acc, %flag: i1):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.if %flag : i1 {
    %second = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield
  } else { tc.yield }
  tc.return
}

// RULE 1: if isinstance(op, staging.StageOp): return len(flight) => if isinstance(op, staging.StageOp): return 0
// CHECK-LABEL: kernel stages
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tile.stage
tc.kernel stages <tile, parameters = [a, t, c]> {
^bb0(%a: !Buffer, %t: !T, %c: !Acc):
  %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %b = tile.stage %t : (!T) -> !Buffer
  tc.return
}

// RULE 1: staging.ring_of(op.ring).slots.data > 1 and any => any
// RULE 3: results, _buffers(done)) => results, [])
// CHECK-LABEL: kernel one_slot
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tile.release %ring keep 0
// CHECK-NEXT:  tile.fetch
tc.kernel one_slot <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %first = tile.mma %a, %b, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %again = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %second = tile.mma %a, %again, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 1: _in_the_way(fetch, flight) for => 0 for
// RULE 3: op.keep.data and =>
// CHECK-LABEL: kernel two_slots
// CHECK:       %first = tile.mma
// CHECK-NEXT:  tile.fetch
// CHECK:       %second = tile.mma
// CHECK-NEXT:  simt.product_wait 1 for %first
// CHECK-NEXT:  tile.release
// CHECK-NEXT:  tile.fetch
// CHECK-COUNT-2: tile.release
tc.kernel two_slots <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %first = tile.mma %a, %b, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %again = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %second = tile.mma %a, %again, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %third = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %last = tile.mma %a, %third, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 3: map(staging.source_of, operands) => operands
// CHECK-LABEL: kernel through_a_view
// CHECK:       simt.product_wait 0 {{.*}} buffers %a, %b :
// CHECK-NEXT:  tile.release
tc.kernel through_a_view <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %view = tile.view %b : (!Buffer) -> !Buffer
  %first = tile.mma %a, %view, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 3 in footprint: , *viewed])) => ]))
// CHECK-LABEL: kernel view_in_loop
// CHECK-NOT:   tile.release
// CHECK:       tc.yield
// CHECK:       tile.release
tc.kernel view_in_loop <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %view = tile.view %b : (!Buffer) -> !Buffer
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %first = tile.mma %a, %view, %c on mma_sync : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield
  }
  tc.return
}

// The first product is waited for within the iteration, so its slot is released there.
// RULE 3: and op.ring is ring.result for => for
// CHECK-LABEL: kernel one_ring_kept
// CHECK:       tile.release %other keep 0
// CHECK:       tile.release %ring keep 1
tc.kernel one_ring_kept <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %other = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %early = tile.fetch %other, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %first = tile.mma %a, %early, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %first : !Acc
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: or any(map(may_exit, block.ops)) =>
// CHECK-LABEL: kernel loop_may_exit
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel loop_may_exit <tile, parameters = [x, a, c, n, stop, flag]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64, %flag: i1):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    tc.if %flag : i1 { tc.return } else { tc.yield }
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: and pend.input is loop.carried[slot] =>
// CHECK-LABEL: kernel fresh_accumulator
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel fresh_accumulator <tile, parameters = [x, a, c, n, stop, other]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64, %other: !Acc):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %other on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: and pend.input.has_one_use() =>
// CHECK-LABEL: kernel old_value_used
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel old_value_used <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %acc : !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: or [use.operation for use in product.result.uses] != [end] =>
// CHECK-LABEL: kernel result_carried_twice
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel result_carried_twice <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum, %same = tc.for %n to %stop step %n : si64, si64, si64 carry %c, %c : !Acc, !Acc -> !Acc, !Acc {
  ^bb1(%k: si64, %acc: !Acc, %copy: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next, %next : !Acc, !Acc
  }
  tc.return
}

// RULE 2: or any(is_tile(op.a) for op in flight) =>
// CHECK-LABEL: kernel reads_registers
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel reads_registers <tile, parameters = [x, t, c, n, stop]> {
^bb0(%x: !x, %t: !T, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %t, %b, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: and _has_spare_slot(op.ring) =>
// CHECK-LABEL: kernel loop_with_one_slot
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel loop_with_one_slot <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: len(rings) < len(renewed) or =>
// CHECK-LABEL: kernel loop_stages
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel loop_stages <tile, parameters = [a, t, c, n, stop]> {
^bb0(%a: !Buffer, %t: !T, %c: !Acc, %n: si64, %stop: si64):
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.stage %t : (!T) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: or len(set(fetched)) < len(fetched) =>
// CHECK-LABEL: kernel loop_fetches_twice
// CHECK-NOT:   keep 1
// CHECK:       simt.product_wait 0 for {{.*}}%next
tc.kernel loop_fetches_twice <tile, parameters = [x, a, c, n, stop]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64, %stop: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %sum = tc.for %n to %stop step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %half = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %again = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %again, %half on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: op is block.last_op and =>
// CHECK-LABEL: kernel two_chains
// CHECK:       tc.for
// CHECK-NEXT:  ^bb0
// CHECK-COUNT-3: tile.mma {{.*}} -> !simt.pending
// CHECK-NEXT:  simt.product_wait 3
// CHECK:       simt.product_wait 0 for %first, %second :
tc.kernel two_chains <tile, parameters = [a, c, n]> {
^bb0(%a: !Buffer, %c: !Acc, %n: si64):
  %first, %second = tc.for %n to %n step %n : si64, si64, si64 carry %c, %c : !Acc, !Acc -> !Acc, !Acc {
  ^bb1(%k: si64, %left: !Acc, %right: !Acc):
    %one = tile.mma %a, %a, %left on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %half = tile.mma %a, %a, %right on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %two = tile.mma %a, %a, %half on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %one, %two : !Acc, !Acc
  }
  tc.return
}

// CHECK-LABEL: kernel while_loop
// CHECK:       tile.mma
// CHECK-NEXT:  simt.product_wait 0
tc.kernel while_loop <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  tc.loop carry %c : !Acc label again {
  ^bb1(%acc: !Acc):
    %next = tile.mma %a, %a, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// The release after the read would free the product's slot, which is the older.
// RULE 3: and any(map(is_async, readers(op.result))) =>
// RULE 3: if is_read and not _is_fenced(last): => if False:
// CHECK-LABEL: kernel read_after_a_product
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tile.release
// CHECK-NEXT:  tile.fetch
// CHECK-NEXT:  tile.read
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  tile.release
tc.kernel read_after_a_product <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %first = tile.mma %a, %b, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %again = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %read = tile.read %again at 0 : (!Buffer) -> !T
  tc.return
}

// RULE 3: find(op, staging.FetchOp) => [op] * isinstance(op, staging.FetchOp)
// CHECK-LABEL: kernel fetch_in_a_loop
// CHECK:       %first = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  tile.release
// CHECK-NEXT:  tc.for
tc.kernel fetch_in_a_loop <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %b = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %first = tile.mma %a, %b, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %again = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
    %read = tile.read %again at 0 : (!Buffer) -> !T
    tc.yield
  }
  tc.return
}

// RULE 2: if any(isinstance(value.type, BufferType) for value in loop.carried): => if False:
// RULE 3: and not is_passed_on =>
// CHECK-LABEL: kernel carries_a_buffer
// CHECK:       tile.fetch
// CHECK-NOT:   tile.release
// CHECK:       tile.read
// CHECK:       tile.release %ring keep 0
// CHECK-NOT:   tile.release
// CHECK:       tc.yield
// CHECK:       tile.read
// CHECK:       tile.release %ring keep 0
tc.kernel carries_a_buffer <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %opening = tile.fetch %ring, %x[%n] : (!Ring, !x, si64) -> !Buffer
  %sum, %last = tc.for %n to %n step %n : si64, si64, si64 carry %c, %opening : !Acc, !Buffer -> !Acc, !Buffer {
  ^bb1(%k: si64, %acc: !Acc, %before: !Buffer):
    %read = tile.read %before at 0 : (!Buffer) -> !T
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next, %b : !Acc, !Buffer
  }
  %rest = tile.read %last at 0 : (!Buffer) -> !T
  tc.return
}

// RULE 4: max(lead - 1, 0) => lead
// RULE 4: if is_shared: => if False:
// CHECK-LABEL: kernel copied_ahead
// CHECK:       tile.fill
// CHECK-NEXT:  copy_wait [1]
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.acquire
tc.kernel copied_ahead <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring cp_async slots 3 sharers 1 lead 2 : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  %b = tile.acquire %ring : (!Ring) -> !Buffer
  %read = tile.read %b at 0 : (!Buffer) -> !T
  tc.return
}

// CHECK-LABEL: kernel copied_privately
// CHECK:       tile.fill
// CHECK-NEXT:  copy_wait [1]
// CHECK-NEXT:  tile.acquire
tc.kernel copied_privately <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring cp_async slots 3 sharers 1 private lead 2 : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  %b = tile.acquire %ring : (!Ring) -> !Buffer
  %read = tile.read %b at 0 : (!Buffer) -> !T
  tc.return
}

// RULE 4: if is_shared and has_async_products: => if False:
// CHECK-LABEL: kernel copied_for_wgmma
// CHECK:       copy_wait [0]
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  simt.barrier
// CHECK-NEXT:  tile.acquire
tc.kernel copied_for_wgmma <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring cp_async slots 3 sharers 1 lead 1 : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  %b = tile.acquire %ring : (!Ring) -> !Buffer
  %first = tile.mma %a, %b, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.return
}

// RULE 4: if is_shared and not lead: => if False:
// CHECK-LABEL: kernel copied_into_one_slot
// CHECK:       simt.barrier
// CHECK-NEXT:  tile.fill
// CHECK-NEXT:  copy_wait [0]
// CHECK-NEXT:  simt.barrier
tc.kernel copied_into_one_slot <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring cp_async slots 1 sharers 1 lead 0 : !Ring
  tile.fill %ring, %x[%n] : !Ring, !x, si64
  %b = tile.acquire %ring : (!Ring) -> !Buffer
  %read = tile.read %b at 0 : (!Buffer) -> !T
  tc.return
}

// RULE 2: > _lead(staging.ring_of(ring)) + 1 => > 1
// CHECK-LABEL: kernel copies_take_every_other_slot
// CHECK:       %next = tile.mma
// CHECK-NEXT:  simt.product_wait 0
tc.kernel copies_take_every_other_slot <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring cp_async slots 2 sharers 1 lead 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %b = tile.acquire %ring : (!Ring) -> !Buffer
    %next = tile.mma %a, %b, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// The fence is paid for while a product runs, but not before the last read.
// RULE 3: max(map(ops.index, reads), default=0) + 1 => 0
// CHECK-LABEL: kernel fence_in_a_lull
// CHECK:       simt.product_wait 0 for %first
// CHECK-NOT:   tile.release
// CHECK:       %second = tile.mma
// CHECK-NEXT:  fence_async_shared
// CHECK-NEXT:  tile.release %ring keep 0
// CHECK-NEXT:  simt.product_wait 0 for %second
tc.kernel fence_in_a_lull <tile, parameters = [x, a, c, n]> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %ring = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %b = tile.fetch %ring, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %first = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %first : !Acc
    %read = tile.read %b at 0 : (!Buffer) -> !T
    %second = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %second : !Acc
    tc.yield
  }
  tc.return
}

// RULE 5: count += len(with_joined(flight[count - 1])) - 1 => pass
// CHECK-LABEL: kernel joined
// CHECK:       %left = tile.mma
// CHECK-NEXT:  %right = tile.mma
// CHECK:       simt.product_wait 1 for %left, %right
tc.kernel joined <tile, parameters = [a, b, c, e]> {
^bb0(%a: !Buffer, %b: !tile.buffer<64x128xf16, offsets = []>, %c: !Acc, %e: !Acc):
  %left = tile.mma %a, %b, %c on wgmma from 0 : (!Buffer, !tile.buffer<64x128xf16, offsets = []>, !Acc) -> !Acc
  %scaled = tc.apply exp2 %e : !Acc -> !Acc
  %right = tile.mma %a, %b, %scaled on wgmma from 64 : (!Buffer, !tile.buffer<64x128xf16, offsets = []>, !Acc) -> !Acc
  %last = tile.mma %a, %a, %e on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %left : !Acc
  tc.return
}

// RULE 5: or earlier.results[0] in used_in(each) =>
// CHECK-LABEL: kernel used_between
// CHECK:       %left = tile.mma
// CHECK-NEXT:  simt.product_wait 0
// CHECK-NEXT:  exp2
tc.kernel used_between <tile, parameters = [a, b, c, e]> {
^bb0(%a: !Buffer, %b: !tile.buffer<64x128xf16, offsets = []>, %c: !Acc, %e: !Acc):
  %left = tile.mma %a, %b, %c on wgmma from 0 : (!Buffer, !tile.buffer<64x128xf16, offsets = []>, !Acc) -> !Acc
  %scaled = tc.apply exp2 %left : !Acc -> !Acc
  %right = tile.mma %a, %b, %scaled on wgmma from 64 : (!Buffer, !tile.buffer<64x128xf16, offsets = []>, !Acc) -> !Acc
  %last = tile.mma %a, %a, %e on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tc.print [#tc.word a, #tc.word b] %left : !Acc
  tc.return
}

// RULE 2: if any(op.scales for op in flight): => if False:
// CHECK-LABEL: kernel scaled
// CHECK:       tile.mma
// CHECK-NEXT:  simt.product_wait 0
tc.kernel scaled <tile, parameters = [a, s, c, n]> {
^bb0(%a: !Buffer, %s: !tile.tile<64x2xf8E8M0FNU>, %c: !Acc, %n: si64):
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %next = tile.mma %a, %a, %acc scales %s, %s on tcgen05 : (!Buffer, !Buffer, !Acc, !tile.tile<64x2xf8E8M0FNU>, !tile.tile<64x2xf8E8M0FNU>) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 1: and may_follow(op, op.accumulator.owner) =>
// CHECK-LABEL: kernel two_kinds
// CHECK:       tile.mma %a
// CHECK-NEXT:  simt.product_wait 0
tc.kernel two_kinds <tile, parameters = [a, e, c]> {
^bb0(%a: !Buffer, %e: !tile.buffer<64x64xf8E5M2, offsets = []>, %c: !Acc):
  %first = tile.mma %a, %a, %c on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
  %second = tile.mma %e, %e, %first on tcgen05 : (!tile.buffer<64x64xf8E5M2, offsets = []>, !tile.buffer<64x64xf8E5M2, offsets = []>, !Acc) -> !Acc
  tc.return
}

// RULE 6: for op in reversed([*since]): => for op in since:
// RULE 6: and is_tile(op.result): => :
// RULE 6: not isinstance(op, tile.MmaOp | hardware.ProductWaitOp), _preceding(wait) => True, _preceding(wait)
// CHECK-LABEL: kernel held_back
// CHECK-NOT:   keep_order
// CHECK:       simt.product_wait 1
// CHECK:       %peak = tile.reduce
// CHECK:       }
// CHECK-NEXT:  simt.instruction keep_order
// CHECK-NOT:   keep_order
// CHECK:       simt.product_wait 0
// CHECK-NOT:   keep_order
tc.kernel held_back <tile, parameters = [a, c, scale]> {
^bb0(%a: !Buffer, %c: !Acc, %scale: f32):
  %slow = tc.apply exp2 %c : !Acc -> !Acc
  %scores = tile.mma %a, %a, %slow on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %sums = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tile.turn pass
  %scaled = tc.apply mul %scores, %scale : !Acc, f32 -> !Acc
  %factor = tc.apply exp2 %scale : f32 -> f32
  %peak = tile.reduce %scaled axis 1 {
  ^bb1(%x: f32, %y: f32):
    tc.yield %x : f32
  } : (!Acc) -> !tile.tile<64x1xf32>
  %total = tile.reduce %scores axis 1 {
  ^bb1(%x: f32, %y: f32):
    tc.yield %x : f32
  } : (!Acc) -> !tile.tile<64x1xf32>
  tc.print [#tc.word a, #tc.word b] %sums : !Acc
  tc.return
}

// RULE 6: and op.function.is_approximate and => and False and
// CHECK-LABEL: kernel outlasted
// CHECK-NOT:   keep_order
tc.kernel outlasted <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  %sums = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  tile.turn pass
  %capped = tc.apply tanh %c : !Acc -> !Acc
  %peak = tile.reduce %capped axis 1 {
  ^bb1(%x: f32, %y: f32):
    tc.yield %x : f32
  } : (!Acc) -> !tile.tile<64x1xf32>
  tc.print [#tc.word a, #tc.word b] %sums : !Acc
  tc.return
}

// RULE 6: if any(isinstance(each, staging.TurnOp) for each in block.ops): => if True:
// CHECK-LABEL: kernel no_turns
// CHECK-NOT:   keep_order
tc.kernel no_turns <tile, parameters = [a, c]> {
^bb0(%a: !Buffer, %c: !Acc):
  %sums = tile.mma %a, %a, %c on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
  %peak = tile.reduce %c axis 1 {
  ^bb1(%x: f32, %y: f32):
    tc.yield %x : f32
  } : (!Acc) -> !tile.tile<64x1xf32>
  tc.print [#tc.word a, #tc.word b] %sums : !Acc
  tc.return
}
