"""Reads any compiler's PTX for `tcgen05`: its descriptors, and the order of accesses, fences and waits."""

import re
from functools import partial
from itertools import groupby

STEPS = {
    "alloc": r"tcgen05\.alloc",
    "relinquish": r"tcgen05\.relinquish",
    "dealloc": r"tcgen05\.dealloc",
    "st": r"tcgen05\.st\.",
    "ld": r"tcgen05\.ld\.",
    "cp": r"tcgen05\.cp",
    "mma": r"tcgen05\.mma",
    "commit": r"tcgen05\.commit",
    "wait_st": r"tcgen05\.wait::st",
    "wait_ld": r"tcgen05\.wait::ld",
    "before": r"tcgen05\.fence::before",
    "after": r"tcgen05\.fence::after",
    "proxy": r"fence\.proxy\.async",
    "init": r"mbarrier\.init",
    "wait": r"mbarrier\.try_wait",
    "expect": r"mbarrier\.arrive\.expect_tx",
    "arrive": r"mbarrier\.arrive\.",
    "tma": r"cp\.async\.bulk\.tensor\.\dd\.shared",
    "write": r"st\.shared|stmatrix",
    "read": r"ld\.shared",
    "warp": r"bar\.warp\.sync",
    "barrier": r"bar(?:rier)?(?:\.cta)?\.sync",
}
ACCESSES = {"st", "ld", "mma", "tma", "write", "read", "init"}
_STEP = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in STEPS.items()))
_LABEL = r"\$L__BB\d+_\d+"
_JUMP = r"\s*(@\S+\s+)?(?:bra(?:\.uni)?\s+\$L__BB|brx\.|ret;)"


def _blocks(ptx):
    """The text of each, and the numbers of those that may follow it. Inline assembly stays whole."""
    texts = [""]
    for line in re.sub(r"//.*", "", ptx).splitlines():
        texts += [""] * bool(re.match(rf"\s*{_LABEL}:", line))
        texts[-1] += line + "\n"
        texts += [""] * bool(re.match(_JUMP, line))
    numbers = {found[1]: at for at, text in enumerate(texts) if (found := re.match(rf"\s*({_LABEL}):", text))}
    following = []
    for at, text in enumerate(texts):
        jump = re.search(f"(?m)^{_JUMP}", text)
        goes_on = at + 1 < len(texts) and (not jump or bool(jump[1]))
        following.append(
            [numbers[label] for label in re.findall(rf"({_LABEL})\b(?!:)", text)] + [at + 1] * goes_on
        )
    return texts, following


def _distance(following, start, goal):
    reached, front = set(), {start}
    for distance in range(len(following)):
        if goal in front:
            return distance
        if not front:
            break
        reached |= front
        front = {later for block in front for later in following[block]} - reached
    return len(following)


def steps_of(ptx):
    """LLVM lays blocks out as it likes, so they are put in reverse postorder, with a loop's body before its
    exit. A step that repeats at once counts once."""
    texts, following = _blocks(ptx)
    seen, finished, path = {0}, [], [0]
    while path:
        block = path[-1]
        if fresh := [later for later in following[block] if later not in seen]:
            path.append(max(fresh, key=partial(_distance, following, goal=block)) if fresh[1:] else fresh[0])
            seen.add(path[-1])
        else:
            finished.append(path.pop())
    found = (step.lastgroup for block in reversed(finished) for step in _STEP.finditer(texts[block]))
    return [step for step, _ in groupby(found)]


def between(steps, first, last):
    """For each `last`, the fences, waits and the like since the latest `first`. `a|b` stands for either."""
    found, since = [], None
    for step in steps:
        if step == last and since is not None:
            found.append(since)
            since = None
        if step in first.split("|"):
            since = []
        elif since is not None and step not in ACCESSES:
            since.append(step)
    return found


def holds(steps, first, last, wanted):
    """Whether these steps come in this order, among any others, wherever `last` follows `first`."""
    spans = between(steps, first, last)
    return bool(spans) and all(all(step in rest for step in wanted) for rest in map(iter, spans))


def constant_part(ptx, operand):
    """Of a register that is a constant, or an address joined to one."""
    if not operand.startswith("%"):
        return int(operand, 0)
    found = re.search(rf"(?:mov|or|add)\.[bsu]\d+\s+{operand}, (?:%\w+, )?(-?\d+);", ptx)
    return int(found[1]) % 2**64


def products(ptx):
    """The opcode, and the operands `a`, `b` and the instruction's descriptor."""
    return re.findall(r"(tcgen05\.mma\S+) \[.*?\], (\S+), (\S+), (\w+|%\w+),", ptx)
