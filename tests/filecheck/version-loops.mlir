// RUN: tilecc opt %s -p version-loops | filecheck %s

!x = !tc.array<disjoint, si64, [N]>

// RULE 4: builder.apply("ge", start, 0), =>
// RULE 4: builder.apply("le", builder.cast(loop.stop, i64), extent), =>
// RULE 5: if region is branch.then: => if True:
// RULE 5: original in checks and => getattr(op, "details", ()) and
// CHECK-LABEL: kernel counter
// CHECK:       %[[LOW:.*]] = tc.apply ge %start,
// CHECK-NEXT:  %[[HIGH:.*]] = tc.apply le %stop, %size
// CHECK-NEXT:  %[[INSIDE:.*]] = tc.apply and %[[LOW]], %[[HIGH]]
// CHECK:       tc.if %[[INSIDE]]
// CHECK-NEXT:  tc.for
// CHECK-NEXT:  ^bb
// CHECK-NEXT:  tc.check bounds %ok(%stop,
// CHECK-NEXT:  tc.check assert
// CHECK:       } else {
// CHECK:       tc.check bounds %ok(%k
// CHECK:       } {cold}
// CHECK-NOT:   tc.for
tc.kernel counter <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    tc.check bounds %ok(%stop, %size) x : i1, si64, si64
    tc.check assert %ok() stays : i1
    tc.yield
  }
  tc.return
}

// RULE 4: builder.apply("ge", first, 0), =>
// RULE 4: builder.apply("le", first, extent), =>
// RULE 4: builder.apply("le", length, room), =>
// RULE 4: if not addends: => if True:
// RULE 4: return [*others, fixed] => return [fixed]
// CHECK-LABEL: kernel shifted
// CHECK:       %[[SPAN:.*]] = tc.apply sub %stop, %start
// CHECK-NEXT:  %[[LENGTH:.*]] = tc.cast %[[SPAN]] : si64 -> ui64
// CHECK-NEXT:  %[[NEAR:.*]] = tc.apply add %start, %stop
// CHECK-NEXT:  %[[FIRST:.*]] = tc.apply add %[[NEAR]], %step
// CHECK-NEXT:  %[[REST:.*]] = tc.apply sub %size, %[[FIRST]]
// CHECK-NEXT:  %[[ROOM:.*]] = tc.cast %[[REST]] : si64 -> ui64
// CHECK:       tc.apply ge %[[FIRST]],
// CHECK-NEXT:  tc.apply le %[[FIRST]], %size
// CHECK-NEXT:  tc.apply le %[[LENGTH]], %[[ROOM]]
tc.kernel shifted <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %near = tc.apply add %k, %stop : si64, si64 -> si64
    %at = tc.apply add %step, %near : si64, si64 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// Only the first two comparisons follow from the check.
// RULE 5: name == "lt" and =>
// RULE 5: and limit is extent =>
// RULE 5: name == "ge" and =>
// RULE 5: and constant_of(limit) == 0 =>
// CHECK-LABEL: kernel masks
// CHECK:       %[[TRUE:.*]] = tc.constant true
// CHECK-COUNT-2: tc.apply {{lt|ge}} %k
// CHECK-NEXT:  %[[C:.*]] = tc.apply
// CHECK-NEXT:  %[[D:.*]] = tc.apply
// CHECK-NEXT:  %[[E:.*]] = tc.apply
// CHECK-NEXT:  %[[F:.*]] = tc.apply
// CHECK-NEXT:  tc.print {{.*}} %[[TRUE]], %[[TRUE]], %[[C]], %[[D]], %[[E]], %[[F]] :
// CHECK:       } else {
tc.kernel masks <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %zero = tc.constant 0 : si64
    %a = tc.apply lt %k, %size : si64, si64 -> i1
    %b = tc.apply ge %k, %zero : si64, si64 -> i1
    %c = tc.apply ge %k, %size : si64, si64 -> i1
    %d = tc.apply lt %k, %zero : si64, si64 -> i1
    %e = tc.apply lt %k, %start : si64, si64 -> i1
    %f = tc.apply ge %k, %step : si64, si64 -> i1
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    tc.print [#tc.word a, #tc.word b, #tc.word c, #tc.word d, #tc.word e, #tc.word f, #tc.word g] %a, %b, %c, %d, %e, %f : i1, i1, i1, i1, i1, i1
    tc.yield
  }
  tc.return
}

// RULE 1: and (constant_of(loop.step) or 0) > 0 =>
// CHECK-LABEL: kernel counts_down
// CHECK-NOT:   tc.if
tc.kernel counts_down <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant -1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 1: and owner.function.name == "add" =>
// CHECK-LABEL: kernel multiplied
// CHECK-NOT:   tc.if
tc.kernel multiplied <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %at = tc.apply mul %k, %size : si64, si64 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 1: _is_invariant(fixed, loop) and =>
// RULE 1: and all(_is_invariant(v, loop) for v in owner.operands) =>
// CHECK-LABEL: kernel both_move
// CHECK-NOT:   tc.if
tc.kernel both_move <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %back = tc.apply neg %k : si64 -> si64
    %at = tc.apply add %k, %back : si64, si64 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 1: is_plain and =>
// CHECK-LABEL: kernel loaded_shift
// CHECK-NOT:   tc.if
tc.kernel loaded_shift <simt, parameters = [x, start, stop, size, ok]> {
^bb0(%x: !x, %start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %shift = tc.load %x[%start : si64] in !x -> si64
    %at = tc.apply add %k, %shift : si64, si64 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 1: and owner.input is loop.counter =>
// CHECK-LABEL: kernel truncated
// CHECK-NOT:   tc.if
tc.kernel truncated <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %byte = tc.cast %k : si64 -> si8
    %at = tc.cast %byte : si8 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 3: , simt.JointOp) => )
// CHECK-LABEL: kernel waits
// CHECK-NOT:   tc.if
tc.kernel waits <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    simt.barrier
    tc.yield
  }
  tc.return
}

// CHECK-LABEL: kernel shuffles
// CHECK-NOT:   tc.if
tc.kernel shuffles <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    %other = simt.shuffle xor %k, %step : (si64, si64) -> si64
    tc.yield
  }
  tc.return
}

// RULE 3: simt.PtxOp, =>
// CHECK-LABEL: kernel assembly
// CHECK-NOT:   tc.if
tc.kernel assembly <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    simt.ptx "bar.sync 0;"() : () -> ()
    tc.yield
  }
  tc.return
}

// RULE 2: (tc.ForOp, tc.LoopOp, => (tc.ForOp,
// CHECK-LABEL: kernel outer_loop
// CHECK-NOT:   tc.if
tc.kernel outer_loop <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    tc.check bounds %ok(%k, %size) x : i1, si64, si64
    tc.loop label once { tc.break once }
    tc.yield
  }
  tc.return
}

// The counter is widened, and the shift is computed in the loop.
// CHECK-LABEL: kernel shifted_inside
// CHECK:       %[[SHIFT:.*]] = tc.apply mul %size,
// CHECK-NEXT:  tc.apply add %{{.*}}, %[[SHIFT]]
// CHECK:       tc.if
tc.kernel shifted_inside <simt, parameters = [start, size, ok]> {
^bb0(%start: si32, %size: si64, %ok: i1):
  %one = tc.constant 1 : si32
  tc.for %start to %start step %one : si32, si32, si32 {
  ^bb1(%k: si32):
    %wide = tc.cast %k : si32 -> si64
    %two = tc.constant 2 : si64
    %shift = tc.apply mul %size, %two : si64, si64 -> si64
    %at = tc.apply add %wide, %shift : si64, si64 -> si64
    tc.check bounds %ok(%at, %size) x : i1, si64, si64
    tc.yield
  }
  tc.return
}

// RULE 1: if _is_invariant(check.details[1], loop) =>
// CHECK-LABEL: kernel shrinking_slice
// CHECK-NOT:   tc.if
tc.kernel shrinking_slice <simt, parameters = [start, stop, size, ok]> {
^bb0(%start: si64, %stop: si64, %size: si64, %ok: i1):
  %step = tc.constant 1 : si64
  tc.for %start to %stop step %step : si64, si64, si64 {
  ^bb1(%k: si64):
    %left = tc.apply sub %size, %k : si64, si64 -> si64
    tc.check bounds %ok(%k, %left) x : i1, si64, si64
    tc.yield
  }
  tc.return
}
