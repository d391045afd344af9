// RUN: tilecc opt %s -p skip-unit-factors | filecheck %s

!Two = !simt.fragment<2xf32>
!Many = !simt.fragment<32xf32>

// RULE 1: if not _decay_behind(each) =>
// RULE 2: for at in range(size_of(factor)) => for at in (0, 0)
// RULE 2: builder.apply, "or" => builder.apply, "and"
// RULE 2: builder.apply("ne", lanes, 0) => builder.apply("eq", lanes, 0xFFFFFFFF)
// CHECK-LABEL: kernel skipped
// CHECK:       simt.pick %decay [0]
// CHECK:       tc.apply ne
// CHECK:       simt.pick %decay [1]
// CHECK:       %[[ANY:.*]] = tc.apply or
// CHECK-NEXT:  %[[LANES:.*]] = simt.ballot %[[ANY]]
// CHECK:       %[[MOVED:.*]] = tc.apply ne %[[LANES]]
// CHECK-NEXT:  tc.if %[[MOVED]]
// CHECK-COUNT-2: tc.apply mul
// CHECK:       } else {
// CHECK-NEXT:  tc.yield %x, %y
tc.kernel skipped <tile, parameters = [old, peak, flag, x, y, n]> {
^bb0(%old: !Two, %peak: !Two, %flag: i1, %x: !Many, %y: !Many, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %new = tc.apply select %flag, %old, %peak : i1, !Two, !Two -> !Two
    %drop = tc.apply sub %old, %new : !Two, !Two -> !Two
    %decay = tc.apply exp2 %drop : !Two -> !Two
    %spread = simt.pick %decay [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : (!Two) -> !Many
    %a = tc.apply mul %spread, %x : !Many, !Many -> !Many
    %b = tc.apply mul %y, %spread : !Many, !Many -> !Many
    tc.yield
  }
  tc.return
}

// RULE 1: _inputs(op.result, "mul") => op.inputs
// CHECK-LABEL: kernel added
// CHECK-NOT:   tc.if
tc.kernel added <tile, parameters = [old, peak, flag, x, y, n]> {
^bb0(%old: !Two, %peak: !Two, %flag: i1, %x: !Many, %y: !Many, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %new = tc.apply select %flag, %old, %peak : i1, !Two, !Two -> !Two
    %drop = tc.apply sub %old, %new : !Two, !Two -> !Two
    %decay = tc.apply exp2 %drop : !Two -> !Two
    %spread = simt.pick %decay [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : (!Two) -> !Many
    %a = tc.apply add %x, %spread : !Many, !Many -> !Many
    tc.yield
  }
  tc.return
}

// RULE 3: and used_in(op).isdisjoint(each.result for each in scalings) =>
// CHECK-LABEL: kernel used_between
// CHECK:       tc.if
// CHECK:       tc.apply add
// CHECK:       tc.if
tc.kernel used_between <tile, parameters = [old, peak, flag, x, y, n]> {
^bb0(%old: !Two, %peak: !Two, %flag: i1, %x: !Many, %y: !Many, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %new = tc.apply select %flag, %old, %peak : i1, !Two, !Two -> !Two
    %drop = tc.apply sub %old, %new : !Two, !Two -> !Two
    %decay = tc.apply exp2 %drop : !Two -> !Two
    %spread = simt.pick %decay [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : (!Two) -> !Many
    %a = tc.apply mul %x, %spread : !Many, !Many -> !Many
    %sum = tc.apply add %a, %y : !Many, !Many -> !Many
    %b = tc.apply mul %y, %spread : !Many, !Many -> !Many
    tc.yield
  }
  tc.return
}

// RULE 3: _factor_of(op) is factor => _factor_of(op)
// CHECK-LABEL: kernel two_factors
// CHECK-COUNT-2: tc.if
tc.kernel two_factors <tile, parameters = [old, peak, flag, x, y, n]> {
^bb0(%old: !Two, %peak: !Two, %flag: i1, %x: !Many, %y: !Many, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %new = tc.apply select %flag, %old, %peak : i1, !Two, !Two -> !Two
    %drop = tc.apply sub %old, %new : !Two, !Two -> !Two
    %decay = tc.apply exp2 %drop : !Two -> !Two
    %spread = simt.pick %decay [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : (!Two) -> !Many
    %other = tc.apply exp %drop : !Two -> !Two
    %wide = simt.pick %other [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : (!Two) -> !Many
    %a = tc.apply mul %x, %spread : !Many, !Many -> !Many
    %b = tc.apply mul %y, %wide : !Many, !Many -> !Many
    tc.yield
  }
  tc.return
}

// RULE 4: or not all(size_of(each) > 1 for each in op.inputs) =>
// CHECK-LABEL: kernel of_one_thread
// CHECK-NOT:   tc.if
tc.kernel of_one_thread <tile, parameters = [old, peak, flag, x, n]> {
^bb0(%old: f32, %peak: f32, %flag: i1, %x: !Many, %n: si64):
  tc.for %n to %n step %n : si64, si64, si64 {
  ^bb1(%k: si64):
    %new = tc.apply select %flag, %old, %peak : i1, f32, f32 -> f32
    %drop = tc.apply sub %old, %new : f32, f32 -> f32
    %decay = tc.apply exp2 %drop : f32 -> f32
    %a = tc.apply mul %x, %decay : !Many, f32 -> !Many
    tc.yield
  }
  tc.return
}
