// RUN: tilecc opt %s -p join-rings | filecheck %s

!x = !tc.array<tensor, f32, [N]>
!Ring = !tile.ring<64xf32>
!Slot = !tile.buffer<64xf32>

// RULE 3: (partner, op) if partner in before else (op, partner) => (op, partner)
// CHECK-LABEL: kernel together
// CHECK:       %a = tile.allocate_ring
// CHECK-NEXT:  %b = tile.allocate_ring {{.*}} joined
// CHECK-NOT:   tile.release
// CHECK:       simt.barrier
// CHECK-NEXT:  tile.release %b
// CHECK-NEXT:  tc.return
tc.kernel together <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %b keep 0 : !Ring
  simt.barrier
  tile.release %a keep 0 : !Ring
  tc.return
}

// RULE 1: "slots", =>
// CHECK-LABEL: kernel deeper
// CHECK-NOT:   joined
tc.kernel deeper <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 1: "sharers", =>
// CHECK-LABEL: kernel in_a_cluster
// CHECK-NOT:   joined
tc.kernel in_a_cluster <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 2 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 1: , "per_strip" =>
// CHECK-LABEL: kernel of_one_strip
// CHECK-NOT:   joined
tc.kernel of_one_strip <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 per_strip : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 1: and not each.reader =>
// CHECK-LABEL: kernel for_a_helper
// CHECK-NOT:   joined
tc.kernel for_a_helper <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 for scaler : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 2: following == set( => following <= set(
// CHECK-LABEL: kernel fetched_more_often
// CHECK-NOT:   joined
tc.kernel fetched_more_often <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  %slot4 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tc.return
}

// RULE 2: staging.FetchOp, staging.ReleaseOp, => staging.FetchOp,
// CHECK-LABEL: kernel release_between_fetches
// CHECK-NOT:   joined
tc.kernel release_between_fetches <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot2 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  %slot5 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 2: or may_exit(op) =>
// CHECK-LABEL: kernel exit_between
// CHECK-NOT:   joined
tc.kernel exit_between <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  tc.if %flag : i1 { tc.return } else { tc.yield }
  %slot2 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 3: or partners[0].keep != op.keep =>
// CHECK-LABEL: kernel kept_longer
// CHECK-NOT:   joined
tc.kernel kept_longer <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 1 : !Ring
  tc.return
}

// RULE 3: staging.FetchOp, staging.TurnOp => staging.TurnOp
// CHECK-LABEL: kernel fetch_between_releases
// CHECK-NOT:   joined
tc.kernel fetch_between_releases <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %c = tile.allocate_ring tma slots 3 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  %slot3 = tile.fetch %c, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 3: staging.TurnOp, tile.MmaOp => tile.MmaOp
// CHECK-LABEL: kernel turn_between_releases
// CHECK-NOT:   joined
tc.kernel turn_between_releases <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.turn take
  tile.release %b keep 0 : !Ring
  tc.return
}

// RULE 3: [] if unpaired else pairs => pairs
// CHECK-LABEL: kernel released_more_often
// CHECK-NOT:   joined
tc.kernel released_more_often <tile, parameters = [x, n, flag]> {
^bb0(%x: !x, %n: si64, %flag: i1):
  %b = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %a = tile.allocate_ring tma slots 2 sharers 1 : !Ring
  %slot0 = tile.fetch %a, %x[%n] : (!Ring, !x, si64) -> !Slot
  %slot1 = tile.fetch %b, %x[%n] : (!Ring, !x, si64) -> !Slot
  tile.release %a keep 0 : !Ring
  tile.release %b keep 0 : !Ring
  tile.turn take
  tile.release %b keep 0 : !Ring
  tc.return
}
