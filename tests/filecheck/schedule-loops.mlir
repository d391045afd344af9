// RUN: tilecc opt %s -p schedule-loops | filecheck %s

!x = !tc.array<tensor, f16, [N]>
!table = !tc.array<tensor, si64, [N]>
!out = !tc.array<disjoint, si64, [N]>
!Ring = !tile.ring<64x64xf16, offsets = []>
!Buffer = !tile.buffer<64x64xf16, offsets = []>
!T = !tile.tile<64x64xf16, registers = [[0, 1], [8, 0], [0, 8], [0, 16]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0], [0, 32]]>
!Acc = !tile.tile<64x64xf32, registers = [[0, 1], [8, 0], [0, 8], [0, 16]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0], [0, 32]]>

// The page is loaded a stage before the copy that needs it, and one slot is left to the product in flight.
// RULE 3: slots - 1 - (is_held and slots >= SLOTS_TO_CARRY) => slots - 1
// CHECK-LABEL: kernel copies_ahead
// CHECK:       slots 4 sharers 1 lead 2
// CHECK:       tc.load {{.*}}stage = #tc<int 0>, order = #tc<int 2>}
// CHECK:       tile.fill {{.*}}stage = #tc<int 1>, order = #tc<int 3>}
// CHECK:       copy_commit {{.*}}stage = #tc<int 1>, order = #tc<int 4>}
// CHECK:       tile.acquire {{.*}}stage = #tc<int 3>, order = #tc<int 0>}
// CHECK:       tile.mma {{.*}}stage = #tc<int 3>, order = #tc<int 1>}
// CHECK:       tc.yield {{.*}}stage = #tc<int 3>, order = #tc<int 5>}
tc.kernel copies_ahead <tile, parameters = [x, table, a, c, n], warps = 8> {
^bb0(%x: !x, %table: !table, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring cp_async slots 4 sharers 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %page = tc.load %table[%k : si64] in !table -> si64
    %key = tile.fetch %keys, %x[%page] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %key, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 3: if fetches and not lead: => if False:
// CHECK-LABEL: kernel one_slot
// CHECK:       slots 1 sharers 1 lead 0
// CHECK:       tile.fill {{.*}}stage = #tc<int 0>, order = #tc<int 0>}
// CHECK:       copy_commit {{.*}}stage = #tc<int 0>, order = #tc<int 1>}
// CHECK:       tile.acquire {{.*}}stage = #tc<int 0>, order = #tc<int 2>}
tc.kernel one_slot <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring cp_async slots 1 sharers 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %key, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 1 in lookahead: any(map(may_exit, loop.body.block.ops)) => False
// CHECK-LABEL: kernel may_return
// CHECK-NOT:   stage =
tc.kernel may_return <tile, parameters = [a, c, n, flag], warps = 8> {
^bb0(%a: !Buffer, %c: !Acc, %n: si64, %flag: i1):
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    tc.if %flag : i1 { tc.return } else { tc.yield }
    %next = tile.mma %a, %a, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// CHECK-LABEL: kernel prefetches
// CHECK:       %table[%k {{.*}}stage = #tc<int 0>,
// CHECK:       tc.store {{.*}}stage = #tc<int 1>,
tc.kernel prefetches <tile, parameters = [table, out, a, c, n], warps = 8> {
^bb0(%table: !table, %out: !out, %a: !Buffer, %c: !Acc, %n: si64):
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %page = tc.load %table[%k : si64] in !table -> si64
    tc.store %out[%k : si64] = %page : si64 in !out
    %next = tile.mma %a, %a, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 2: return lookahead_obstacle(load) => return None
// CHECK-LABEL: kernel placed_by_writable_memory
// CHECK-NOT:   stage = #tc<int 1>
tc.kernel placed_by_writable_memory <tile, parameters = [table, out, a, c, n], warps = 8> {
^bb0(%table: !table, %out: !out, %a: !Buffer, %c: !Acc, %n: si64):
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %at = tc.load %out[%k : si64] in !out -> si64
    %page = tc.load %table[%at : si64] in !table -> si64
    tc.store %out[%k : si64] = %page : si64 in !out
    %next = tile.mma %a, %a, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// The next iteration's first product is issued before this one's last, and its arithmetic after both.
// CHECK-LABEL: kernel rotates
// CHECK:       tile.fetch %keys, {{.*}}stage = #tc<int 0>, order = #tc<int 0>}
// CHECK:       tile.turn pass {stage = #tc<int 0>, order = #tc<int 5>}
// CHECK:       tile.turn take {stage = #tc<int 0>, order = #tc<int 1>}
// CHECK:       %scores = tile.mma {{.*}}stage = #tc<int 0>, order = #tc<int 2>}
// CHECK:       tc.cast {{.*}}stage = #tc<int 0>, order = #tc<int 7>}
// CHECK:       tc.apply neg {{.*}}stage = #tc<int 0>, order = #tc<int 6>}
// CHECK:       tile.fetch %values, {{.*}}stage = #tc<int 1>, order = #tc<int 3>}
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>, order = #tc<int 4>}
tc.kernel rotates <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %scaled = tc.apply neg %acc : !Acc -> !Acc
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %scaled on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4 in products: needs.union(last_effect) => needs
// CHECK-LABEL: kernel effects_in_order
// CHECK:       tc.store {{.*}}stage = #tc<int 0>, order = #tc<int 0>}
// CHECK:       tc.load {{.*}}stage = #tc<int 0>, order = #tc<int 1>}
tc.kernel effects_in_order <tile, parameters = [x, out, a, c, n], warps = 8> {
^bb0(%x: !x, %out: !out, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    tc.store %out[%k : si64] = %k : si64 in !out
    %at = tc.load %out[%k : si64] in !out -> si64
    %key = tile.fetch %keys, %x[%at] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %key, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 4 in products: or not self.needs[op].isdisjoint(found) =>
// CHECK-LABEL: kernel operand_from_a_branch_that_stores
// CHECK:       } {stage = #tc<int 0>, order = #tc<int 5>}
// CHECK:       tc.store {{.*}}stage = #tc<int 0>, order = #tc<int 6>}
tc.kernel operand_from_a_branch_that_stores <tile, parameters = [x, out, a, t, c, n, flag], warps = 4> {
^bb0(%x: !x, %out: !out, %a: !Buffer, %t: !T, %c: !Acc, %n: si64, %flag: i1):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %cast = tc.cast %scores : !Acc -> !T
    %p = tc.if %flag : i1 -> !T {
      tc.store %out[%k : si64] = %k : si64 in !out
      tc.yield %cast : !T
    } else { tc.yield %t : !T }
    tc.store %out[%k : si64] = %k : si64 in !out
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 5 in products: needs |= {earlier, *readers(earlier.result)} => pass
// CHECK-LABEL: kernel fetches_in_order
// CHECK:       %read = tile.mma {{.*}}stage = #tc<int 0>, order = #tc<int 1>}
tc.kernel fetches_in_order <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %read = tile.mma %a, %key, %c on mma_sync : (!Buffer, !Buffer, !Acc) -> !Acc
    %value = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %a, %value, %acc on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %read : !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 5 in products: if not self._keeps_rings_in_order(order, behind): => if False:
// CHECK-LABEL: kernel shared_operand_in_a_shared_ring
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 0>,
tc.kernel shared_operand_in_a_shared_ring <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %early = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %first = tile.mma %a, %early, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %first on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %next = tile.mma %p, %key, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// CHECK-LABEL: kernel shared_operand
// CHECK:       tile.fetch {{.*}}stage = #tc<int 0>,
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel shared_operand <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %next = tile.mma %p, %key, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 6 in products: if self._lasts(op.b, found) =>
// RULE 6 in products: set(readers(op.results[0])) <= set(tails) => True
// CHECK-LABEL: kernel no_slot_to_spare
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 0>,
tc.kernel no_slot_to_spare <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %next = tile.mma %p, %key, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 6 in products: and staging.ring_of(op.ring).engine.data == "tma" =>
// CHECK-LABEL: kernel copied_with_no_slot_to_spare
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel copied_with_no_slot_to_spare <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring cp_async slots 2 sharers 1 : !Ring
  %values = tile.allocate_ring cp_async slots 2 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 6 in products: return not defined_in(source, self.loop) => return True
// CHECK-LABEL: kernel staged_in_the_loop
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 0>,
tc.kernel staged_in_the_loop <tile, parameters = [x, a, t, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %t: !T, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.stage %t : (!T) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// CHECK-LABEL: kernel result_used
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 0>,
tc.kernel result_used <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.print [#tc.word a, #tc.word b] %next : !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 6 in products: set(late) & set(heads) or =>
// CHECK-LABEL: kernel head_needs_tail
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 0>,
tc.kernel head_needs_tail <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %negated = tc.apply neg %acc : !Acc -> !Acc
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %negated on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 7 in products: kernel.consumers // WARP_GROUP in (2, 3) and =>
// CHECK-LABEL: kernel one_group
// CHECK-NOT:   tile.turn
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel one_group <tile, parameters = [x, a, c, n], warps = 4> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 7 in products: and ring.slots.data >= fetches.count(ring) =>
// CHECK-LABEL: kernel one_slot_for_both
// CHECK-NOT:   tile.turn
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel one_slot_for_both <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 1 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 7 in products: ring.engine.data == "tma" and ring.slots => ring.slots
// CHECK-LABEL: kernel barrier_for_copies
// CHECK-NOT:   tile.turn
// CHECK:       %next = tile.mma
tc.kernel barrier_for_copies <tile, parameters = [x, a, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring cp_async slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 7 in products: and is_run =>
// CHECK-LABEL: kernel conversion_between_products
// CHECK-NOT:   tile.turn
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel conversion_between_products <tile, parameters = [x, a, t, c, n], warps = 8> {
^bb0(%x: !x, %a: !Buffer, %t: !T, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %early = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %first = tile.mma %a, %early, %zeros on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %turned = tile.convert %t : (!T) -> !T
    %p_in = tile.stage %turned : (!T) -> !Buffer
    %scores = tile.mma %p_in, %key, %first on wgmma : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on wgmma : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}

// RULE 7 in products: and unit_of(products[0]) == "wgmma" =>
// CHECK-LABEL: kernel one_warp_starts_all
// CHECK-NOT:   tile.turn
// CHECK:       %next = tile.mma {{.*}}stage = #tc<int 1>,
tc.kernel one_warp_starts_all <tile, parameters = [x, a, c, n], arch = sm_100a, warps = 8> {
^bb0(%x: !x, %a: !Buffer, %c: !Acc, %n: si64):
  %keys = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %values = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %zeros = tc.constant 0.0 : !Acc
  %sum = tc.for %n to %n step %n : si64, si64, si64 carry %c : !Acc -> !Acc {
  ^bb1(%k: si64, %acc: !Acc):
    %key = tile.fetch %keys, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %scores = tile.mma %a, %key, %zeros on tcgen05 : (!Buffer, !Buffer, !Acc) -> !Acc
    %p = tc.cast %scores : !Acc -> !T
    %value = tile.fetch %values, %x[%k] : (!Ring, !x, si64) -> !Buffer
    %next = tile.mma %p, %value, %acc on tcgen05 : (!T, !Buffer, !Acc) -> !Acc
    tc.yield %next : !Acc
  }
  tc.return
}
