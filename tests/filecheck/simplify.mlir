// RUN: tilecc opt %s -p simplify | filecheck %s

!out = !tc.array<disjoint, si64, [N]>

// CHECK-LABEL: tc.kernel folds
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  %t = tc.position thread 0
// CHECK-NEXT:  %[[SIX:.*]] = tc.constant 6
// CHECK-NEXT:  %first = tc.apply add %t, %[[SIX]]
// CHECK-NEXT:  tc.store %out[%first : si64] = %first
// CHECK-NEXT:  tc.return
tc.kernel folds <simt, parameters = [out]> {
^bb0(%out: !out):
  %t = tc.position thread 0
  %one = tc.constant 1 : si64
  %two = tc.constant 2 : si64
  %three = tc.constant 3 : si64
  %six = tc.apply mul %two, %three : si64, si64 -> si64
  %same = tc.apply mul %t, %one : si64, si64 -> si64
  %first = tc.apply add %same, %six : si64, si64 -> si64
  %unused = tc.load %out[%t : si64] in !out -> si64
  %holds = tc.apply lt %two, %three : si64, si64 -> i1
  tc.if %holds : i1 {
    %second = tc.apply add %t, %six : si64, si64 -> si64
    tc.store %out[%first : si64] = %second : si64 in !out
    tc.yield
  } else {
    tc.yield
  }
  tc.return
}

// Reads do not merge, a value does not leave its branch, and a cast that loses bits stays.
// CHECK-LABEL: tc.kernel keeps
// CHECK:       tc.check assert %flag
// CHECK-NOT:   tc.check
// CHECK:       %before = tc.load
// CHECK:       %inner = tc.apply neg %before
// CHECK:       %after = tc.load
// CHECK-NEXT:  %outer = tc.apply neg %before
// CHECK-NEXT:  %narrow = tc.cast %outer
// CHECK-NEXT:  %wide = tc.cast %narrow
tc.kernel keeps <simt, parameters = [out, flag]> {
^bb0(%out: !out, %flag: i1):
  %t = tc.position thread 0
  tc.check assert %flag() once : i1
  tc.check assert %flag() twice : i1
  %before = tc.load %out[%t : si64] in !out -> si64
  tc.if %flag : i1 {
    %inner = tc.apply neg %before : si64 -> si64
    tc.store %out[%t : si64] = %inner : si64 in !out
    tc.yield
  } else {
    tc.yield
  }
  %after = tc.load %out[%t : si64] in !out -> si64
  %outer = tc.apply neg %before : si64 -> si64
  %narrow = tc.cast %outer : si64 -> si8
  %wide = tc.cast %narrow : si8 -> si64
  tc.store %out[%after : si64] = %wide : si64 in !out
  tc.return
}

// Reductions of one tile merge only if their combiners are the same too.
// CHECK-LABEL: tc.kernel combiners
// CHECK:       %most = tile.reduce
// CHECK:       %least = tile.reduce
// CHECK-NOT:   tile.reduce
// CHECK:       tc.print {{.*}} %most, %least, %most
tc.kernel combiners <tile> {
  %t = tile.arange 0 : !tile.tile<4xsi64>
  %most = tile.reduce %t axis 0 {
  ^bb0(%a: si64, %b: si64):
    %c = tc.apply max %a, %b : si64, si64 -> si64
    tc.yield %c : si64
  } : (!tile.tile<4xsi64>) -> !tile.tile<1xsi64>
  %least = tile.reduce %t axis 0 {
  ^bb0(%a: si64, %b: si64):
    %c = tc.apply min %a, %b : si64, si64 -> si64
    tc.yield %c : si64
  } : (!tile.tile<4xsi64>) -> !tile.tile<1xsi64>
  %again = tile.reduce %t axis 0 {
  ^bb0(%a: si64, %b: si64):
    %c = tc.apply max %a, %b : si64, si64 -> si64
    tc.yield %c : si64
  } : (!tile.tile<4xsi64>) -> !tile.tile<1xsi64>
  tc.print [#tc.word a, #tc.word b, #tc.word c, #tc.word d] %most, %least, %again : !tile.tile<1xsi64>, !tile.tile<1xsi64>, !tile.tile<1xsi64>
  tc.return
}
