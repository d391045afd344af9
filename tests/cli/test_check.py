"""`tilecc check`."""

import json
from pathlib import Path

MIXED = """
print("noise at import")

def put(out):
    out[0] = 1.0

@simt.kernel(block=32)
def racy(out: DisjointSlice[f32, 32]):
    put(out)

@simt.kernel(block=32)
def unannotated(out):
    pass

@simt.kernel(block=32)
def trusted(out: DisjointSlice[f32, 32]):
    with tc.unsafe("all write the same"):
        put(out)
"""


def errors(result):
    return {
        (each["kernel"], each["kind"]) for each in json.loads(result.stdout) if each["severity"] == "error"
    }


def test_each_kernel_is_reported_on(tilecc, write):
    write(MIXED)
    verdicts = [line for line in tilecc("check k.py", status=1).stdout.splitlines() if line.count(" ") == 1]
    assert [line for line in verdicts if line[0] != " "] == [
        "racy: rejected",
        "unannotated: rejected",
        "trusted: ok",
    ]
    assert "all write the same" in tilecc("check k.py::trusted examples/add.py").stdout


def test_json_is_one_list_and_nothing_else(tilecc, write):
    write(MIXED)
    result = tilecc("check k.py --format json", status=1)
    race, *_, note = json.loads(result.stdout)
    assert errors(result) == {("racy", "race"), ("unannotated", "type")}
    assert list(race) == ["kernel", "severity", "kind", "code", "message", "file", "line", "related_lines"]
    assert (Path(race["file"]).name, race["line"]) == ("k.py", 5) and 9 in race["related_lines"]
    assert (note["kernel"], note["severity"], note["line"]) == ("trusted", "note", 17)


def test_every_config_of_an_autotuned_kernel_is_proved(tilecc, write):
    write("""
@tc.autotune([{"step": 1}, {"step": 0}])
@simt.kernel(block=32)
def second_races(out: DisjointSlice[f32, int], step: Const[int]):
    out[simt.index() * step] = 1.0

@tc.autotune([{"tile": 1 << 20}, {"tile": 64, "warps": 2}])
@tile.kernel
def first_is_too_big(z: Partition[f32, int]):
    z.store(1.0)
""")
    assert errors(tilecc("check k.py --format json", status=1)) == {("second_races", "race")}
    tilecc("check k.py -D step=2")


def test_a_kernel_that_needs_a_binding_does_not_hide_the_others(tilecc, write):
    write("""
@tile.kernel(tile=32)
def open(z: Partition[f32, int], value: Const[float]):
    z.store(value)

@tile.kernel(tile=32)
def closed(z: Partition[f32, int]):
    z.store(1.0)
""")
    text = tilecc("check k.py", status=2).stdout
    assert "-D value=VALUE" in text and "closed: ok" in text
    tilecc("check k.py -D value=3.0")


def test_what_does_not_fit_the_target_is_a_limit(tilecc, write):
    write("""
@simt.kernel(block=1, domain="out")
def large(out: DisjointSlice[f32, 1]):
    s = simt.shared(50_000, f32)
    s[0] = 1.0
    out[simt.index()] = s[0]
""")
    tilecc("check k.py")
    assert errors(tilecc("check k.py --arch sm_80 --format json", status=1)) == {("large", "limit")}


def test_files_in_two_folders_each_get_their_own_neighbours(tilecc, write):
    for folder, step in {"first": 1, "second": 0}.items():
        Path(folder).mkdir()
        Path(folder, "settings.py").write_text(f"STEP = {step}")
        write(
            f"""
from settings import STEP

@simt.kernel(block=32)
def {folder}(out: DisjointSlice[f32, int]):
    out[simt.index() * STEP] = 1.0
""",
            f"{folder}/k.py",
        )
    assert errors(tilecc("check first/k.py second/k.py --format json", status=1)) == {("second", "race")}


def test_json_tells_of_a_rejection_at_import(tilecc, write):
    write(MIXED + "racy[1](tc.zeros(32))")
    assert errors(tilecc("check k.py --format json", status=1)) == {("", "race")}


def test_a_file_may_import_its_neighbours_and_its_package(tilecc, write):
    Path("kit").mkdir()
    for name, text in {"__init__": "", "near": "ONE = 1.0", "far": "TWO = 2.0"}.items():
        Path("kit", f"{name}.py").write_text(text)
    write(
        """
from near import ONE
from .far import TWO

@tile.kernel(tile=32)
def three(z: Partition[f32, int]):
    z.store(ONE + TWO)

if __name__ == "__main__":
    raise SystemExit("run as a script")
""",
        "kit/json.py",
    )
    assert tilecc("check kit/json.py").stdout == "three: ok\n"
