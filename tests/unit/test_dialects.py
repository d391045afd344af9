"""Every op prints as it parses, and refuses operands and results of the wrong type."""

import re

import pytest
from xdsl.dialects.builtin import IndexType

from tilecc.compiler.dialects.module import context, print_module
from tilecc.compiler.dialects.reading import read_modules
from tilecc.compiler.dialects.verification import InvalidIR, verify_module

TYPES = {
    "n": "si64",
    "i": "si32",
    "u": "ui32",
    "d": "ui64",
    "b": "i1",
    "f": "f32",
    "x": "!tc.array<disjoint, f32, [N]>",
    "hx": "!tc.array<disjoint, f16, [N]>",
    "s": "!tc.array<shared, f32, [64]>",
    "t": "!tile.tile<16x16xf32>",
    "ht": "!tile.tile<16x16xf16>",
    "ut": "!tile.tile<16x16xui32>",
    "row": "!tile.tile<16xf32>",
    "irow": "!tile.tile<16xsi64>",
    "buf": "!tile.buffer<16x16xf32, offsets = [], swizzle = 0>",
    "hbuf": "!tile.buffer<16x16xf16, offsets = [], swizzle = 0>",
    "ring": "!tile.ring<16x16xf32, offsets = [], swizzle = 0>",
    "v": "!simt.fragment<4xf32>",
    "hv": "!simt.fragment<4xf16>",
    "hw": "!simt.fragment<8xf16>",
    "p": "!simt.pending<4xf32>",
    "map": "!simt.tensor_map",
    "tm": "!simt.tensor_memory<32>",
}
FOLD = "{\n^bb1(%l: f32, %r: f32):\ntc.yield %l : f32\n}"

# `%x` is a value, and `!x` its type. The op is valid with the left side of every `<good|bad>`, and invalid
# with the right side of any one. All choices of one text change together.
OPS = [
    "%0 = tc.constant 1.0 : <!f|!buf>",
    "%0 = tc.apply add %<t|buf>, %f : !<t|buf>, !f -> !t",
    "%0 = tc.cast %<f|x> : !<f|x> -> !i",
    "%0 = tc.bitcast %f : !f -> <!i|!map>",
    "%0 = tc.extent %<x|t> 0 : !<x|t>",
    "%0 = tc.position block 0",
    "%0 = tc.choose %<n|f> from %x, %<x|hx> : (!<n|f>, !x, !<x|hx>) -> <!x|!s>",
    "tc.if %<b|i> : !<b|i> {\ntc.yield\n} else {\ntc.return\n}",
    "tc.for %<n|d> to %<n|d> step %<n|d> : !<n|d>, !<n|d>, !<n|d> {\n^bb1(%k: !<n|d>):\ntc.yield\n}",
    "%0 = tc.for %n to %<n|i> step %n : !n, !<n|i>, !n carry %f : !f -> <!f|!t> "
    "{\n^bb1(%k: !n, %c: !f):\ntc.yield %c : !f\n}",
    "tc.loop carry %<f|x> : !<f|x> label l {\n^bb1(%c: !<f|x>):\ntc.continue l %c : !<f|x>\n}",
    "%0 = tc.scope label l -> !<buf|ring> {\ntc.break l %<buf|ring> : !<buf|ring>\n}",
    "%0 = tc.load %x[%<n|i> : !<n|i>] pad %<f|u> : !<f|u> mask %<b|n> : !<b|n> in !x -> <!f|!d>",
    "tc.store %<x|hx>[%irow : !irow] = %<row|v> : !<row|v> in !<x|hx>",
    "%0 = tc.atomic add relaxed %x[%n : !n] with %<f|i> : !<f|i> in !x -> !f",
    'tc.check bounds %<b|i>(%<n|f>, %n) "outside" : !<b|i>, !<n|f>, !n',
    'tc.require %<b|n> "holds" : !<b|n>',
    "tc.print [#tc.word a, #tc.word b] %<t|buf> : !<t|buf>",
    "tc.observe 0 of %<f|x> : !<f|x>",
    'tc.unsafe "why"',
    "tc.fence",
    "%0 = tc.last_block along 0",
    "%0 = tile.load %<x|hx>[%<n|irow> : !<n|irow>] in !<x|hx> -> <!row|!f>",
    "tile.store %x[%n : !n] = %<row|irow> : !<row|irow> in !x",
    "%0 = tile.arange 0 : <!irow|!row>",
    "%0 = tile.broadcast %<f|i> : (!<f|i>) -> !t",
    "%0 = tile.reshape %<t|buf> : (!<t|buf>) -> !tile.tile<256xf32>",
    "%0 = tile.permute %t [1, 0] : (!t) -> <!t|!ht>",
    "%0 = tile.slice %<row|irow> axis 0 start 0 step 1 : (!<row|irow>) -> !row",
    "%0 = tile.sort %row axis 0 : (!row) -> <!row|!irow>",
    "%0 = tile.flip %row axis <0|1> : (!row) -> !row",
    "%0 = tile.take %t[%<ut|t>] axis 1 : (!<ut|t>, !t) -> !t",
    "%0 = tile.cat %row, %<row|irow> axis 0 : (!row, !<row|irow>) -> !tile.tile<32xf32>",
    f"%0 = tile.reduce %<row|f> axis 0 {FOLD} : (!<row|f>) -> !tile.tile<1xf32>",
    f"%0 = tile.scan %row axis 0 {FOLD} : (!row) -> <!row|!irow>",
    "%0 = tile.mma %ht, %hbuf, %<t|buf> : (!ht, !hbuf, !<t|buf>) -> <!t|!ht>",
    "%0 = tile.mma %t, %<buf|ring>, %t : (!t, !<buf|ring>, !t) -> !t",
    "%0 = tile.convert %t : (!t) -> <!t|!ht>",
    "%0 = tile.stage %t : (!t) -> <!buf|!hbuf>",
    "%0 = tile.view %<buf|hbuf> : (!<buf|hbuf>) -> !buf",
    "%0 = tile.read %<buf|ring> at 0 : (!<buf|ring>) -> <!t|!ht>",
    "%0 = tile.allocate_ring tma slots 2 sharers 1 : <!ring|!buf>",
    "%0 = tile.fetch %ring, %<x|s>[%<n|f>] : (!ring, !<x|s>, !<n|f>) -> <!buf|!hbuf>",
    "tile.fill %ring, %<x|hx>[%irow] mask %<b|i> : !<b|i> : !ring, !<x|hx>, !irow",
    "tile.share %ring if %<b|i> : !ring, !<b|i>",
    "%0 = tile.acquire %ring : (!ring) -> <!buf|!hbuf>",
    "tile.release %<ring|buf> keep 0 : !<ring|buf>",
    "tile.bulk_store %<x|s>[%<n|irow>] = %<t|ht> : !<x|s>, !<t|ht>, !<n|irow>",
    "tile.drain",
    "tile.turn take",
    "tile.specialize producer {\ntc.yield\n} consumer {\ntc.yield\n}",
    "%0 = simt.alloc a align 16 : <!s|!x>",
    "%0 = simt.alloc a align 16 sizes %<n|i> : !<n|i> : !tc.array<shared, f32, [none]>",
    "simt.barrier",
    "simt.barrier across <grid|warp>",
    "simt.warp_barrier",
    "simt.warp_barrier width <8|12>",
    "%0 = simt.match %<n|f> width 4 : !<n|f>",
    "%0 = simt.address %x[%<n|i>] : (!x, !<n|i>) -> <!d|!u>",
    "%0 = simt.peer %<s|x> of %n : (!<s|x>, !n) -> !tc.array<peer, f32, [64]>",
    "%0 = simt.shuffle xor %f, %<i|b> : (!f, !<i|b>) -> <!f|!v>",
    "%0 = simt.ballot %<b|u> : !<b|u>",
    "%0 = simt.collective warp sum %<f|v> : (!<f|v>) -> <!f|!i>",
    '%0 = simt.ptx "mov.b32 $0, $1;"(%<f|t>) : (!<f|t>) -> <!i|!p>',
    "%0 = simt.pick %<v|p> [0] : (!<v|p>) -> <!f|!i>",
    "simt.keep %<v|x> : !<v|x>",
    "%0 = simt.within %<i|f> from 0 to 1 : (!<i|f>) -> !<i|f>",
    "%0 = simt.stride %<x|v> 0 : !<x|v>",
    "%0 = simt.read %x[%<i|u> : !<i|u>] width 4 pad %<f|n> : !<f|n> mask %<b|i> : !<b|i> in !x -> <!v|!p>",
    "simt.write %<x|buf>[%i : !i] width 4 = %<v|p> : !<v|p> in !<x|buf>",
    "simt.send %s[%i : !i] width 4 = %<v|p> : !<v|p> in !s on %<s|x> : !<s|x>",
    "%0 = simt.update add relaxed %x[%i : !i] with %<f|i> : !<f|i> in !x -> !f",
    "%0 = simt.shared_address %<s|x> : !<s|x>",
    "%0 = simt.load_matrix %<s|x>[%<i|n>] count 2 transposed 0 : (!<s|x>, !<i|n>) -> <!hv|!ht>",
    "simt.store_matrix %<s|x>[%i] = %<hv|ht> count 2 transposed 0 : !<s|x>, !i, !<hv|ht>",
    "%0 = simt.mma_sync %hw, %hv, %<v|p> repeats [1, 1, 1] : (!hw, !hv, !<v|p>) -> <!v|!hv>",
    "%0 = simt.wgmma f16 %d, f16 %<d|n> onto %<p|v> columns 8 repeats [1, 1, 1] transposed [0, 0] "
    ": (!d, !<d|n>, !<p|v>) -> !p",
    "%0 = simt.pend %<v|hv> : (!<v|hv>) -> !p",
    "%0 = simt.product_wait 0 for %<p|v> : !<p|v> buffers %<s|x> : !<s|x> -> <!v|!p>",
    "%0 = simt.describe %<x|s> axes [0] box [4] swizzle 0 : !<x|s>",
    "simt.tma_load %map[%<i|n>] into %<s|x>[%i] signal %s[%<i|u>] : !map, !<i|n>, !<s|x>, !i, !s, !<i|u>",
    "simt.tma_store %<map|x>[%i] from %s[%<i|n>] : !<map|x>, !i, !s, !<i|n>",
    "%0 = simt.mbarrier_test %<s|x>[%i], %<i|n> : !<s|x>, !i, !<i|n>",
    "%0 = simt.window %v, %<v|hw> from %<i|f> : (!v, !<v|hw>, !<i|f>) -> !v",
    "%0 = simt.skew %<x|s> : !<x|s>",
    "simt.mbarrier wait %<s|x>[%i], %<i|n> mask %<b|i> : !<s|x>, !i, !<i|n>, !<b|i>",
    "simt.copy_async %<x|s>[%n] into %<s|x>[%i] lengths %<i|n> : !<x|s>, !n, !<s|x>, !i, !<i|n>",
    "simt.instruction copy_commit [] on %<s|x> : !<s|x>",
    "%0 = tile.dequantize %ht scales %<t|row> axis <1|2> : (!ht, !<t|row>) -> !t",
    "%0 = tile.dequantize %<ut|t> kind f4e2m1 axis 1 : (!<ut|t>) -> !tile.tile<16x128xf32>",
    "%0 = tile.allocate_sums slots 2 of <16x16xf32> : <!tm|!s>",
    "%0 = tile.allocate_scales slots 4 of [128, 4] and [128, 4] : <!tm|!s>",
    "tile.supply %<t|buf>, %t into %<tm|s> : !<t|buf>, !t, !<tm|s>",
    "tile.accumulate %<buf|t>, %buf onto %<tm|s> : !<buf|t>, !buf, !<tm|s>",
    "%0 = tile.collect %<tm|s> : (!<tm|s>) -> <!t|!v>",
    "tile.publish %<tm|s> : !<tm|s>",
    "simt.reserve_columns <64|48> into %<s|x> : !<s|x>",
    "simt.free_columns 64 from %i",
    "%0 = simt.columns %i at 32 : <!tm|!s>",
    '%0 = simt.tensor_load %<tm|s>[%i] "16x256b" count <1|2> : (!<tm|s>, !i) -> !v',
    'simt.tensor_store %tm[%<i|n>] "32x32b" count <4|8> = %v : !v, !tm, !<i|n>',
    "simt.tensor_mma <f16|mxf4> [0] adds [1] %tm[%i] a %<d|i> b %d : !tm, !i, !<d|i>, !d",
    "simt.tensor_copy %<tm|s>[%i] = %<d|i> : !<tm|s>, !i, !<d|i>",
    "simt.tensor_commit %<s|x>[%i] : !<s|x>, !i",
    "simt.tensor_fence <after|beside> on %<tm|i> : !<tm|i>",
]
CHOICE = re.compile(r"<(!?\w+)\|(!?\w+)>")
DEFINED = [op for op in context().loaded_ops if not op.name.startswith("builtin.")]


def module_of(op, wrong=None):
    body = CHOICE.sub(lambda choice: choice[2 if choice[0] == wrong else 1], op)
    aliases = "".join(f"!{name} = {text}\n" for name, text in TYPES.items())
    arguments = ", ".join(f"%{name}: !{name}" for name in TYPES)
    head = f"tc.kernel k <tile, parameters = [{', '.join(TYPES)}]>"
    (module,) = read_modules(f"{aliases}{head} {{\n^bb0({arguments}):\n{body}\ntc.return\n}}", "k.mlir")
    return module


def name_of(op):
    return re.search(r"\w+\.\w+", op)[0]


@pytest.mark.parametrize("op", OPS, ids=name_of)
def test_an_op_prints_as_it_parses(op):
    module = module_of(op)
    (again,) = read_modules(print_module(module), "printed.mlir")
    assert again.is_structurally_equivalent(module)


@pytest.mark.parametrize(
    ("op", "wrong"),
    [
        pytest.param(op, wrong, id=f"{name_of(op)}{wrong}")
        for op in OPS
        for wrong in dict.fromkeys(choice[0] for choice in CHOICE.finditer(op))
    ],
)
def test_a_wrong_type_is_refused(op, wrong):
    with pytest.raises(InvalidIR, match=r"^k\.mlir:\d+:\d+: invalid [^\n]*$"):
        module_of(op, wrong)


def test_an_op_that_a_pass_spoils_names_the_operand():
    module = module_of('tc.require %b "holds" : !b')
    block = module.ops.first.body.block
    block.first_op.operands = [block.args[0]]
    with pytest.raises(InvalidIR, match=r"invalid tc.require: operand 'condition' .* i1 but got si64$"):
        verify_module(module)


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        ("tc.constant 1 : !i", "tc.constant 4294967296 : !i"),
        ("tc.constant -1 : !i", "tc.constant -1 : !u"),
        ("tc.apply add %i, %i : !i, !i -> !i", "tc.apply add %u, %i : !u, !i -> !i"),
        ("tc.cast %n : !n -> !f", "tc.bitcast %n : !n -> !f"),
    ],
)
def test_an_op_is_not_excused_by_a_valid_one_like_it(valid, invalid):
    module_of(f"%0 = {valid}")
    with pytest.raises(InvalidIR, match=f"invalid {invalid.split()[0]}: "):
        module_of(f"%0 = {valid}\n%1 = {invalid}")


def test_an_op_that_was_never_inserted_is_noticed():
    module = module_of('%0 = tc.constant true : !b\ntc.require %0 "holds" : !b')
    module.ops.first.body.block.first_op.next_op.clone()
    with pytest.raises(InvalidIR, match=r"used by a tc\.require that is not in the kernel"):
        verify_module(module)


def test_every_op_has_a_case():
    written = {*re.findall(r"\w+\.\w+", " ".join(OPS)), "tc.kernel"}
    assert [op.name for op in DEFINED if op.name not in written] == []


def test_every_operand_and_result_is_constrained():
    definitions = [op.get_irdl_definition() for op in DEFINED]
    values = [(op.name, *value) for op in definitions for value in (*op.operands, *op.results)]
    assert [(op, name) for op, name, value in values if value.constr.verifies((IndexType(),))] == []
