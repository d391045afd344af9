"""Chooses the piece of an attention's forward pass. The rates are fitted to timings of a Hopper."""

from typing import Any, NamedTuple

import tilecc as tc
from tilecc.kernels.gemm_plans import piece_height
from tilecc.kernels.scoring import Scoring

STRIPS_HEIGHT = 192
STRIPS_TIME = 0.88
"""For each score, against smaller pieces: three warp groups hide each other's softmax."""


class Plan(NamedTuple):
    queries: int
    keys: int
    is_lazy: bool = False
    """Whether its softmax is. That pays where a warp has many sums, or few turns to issue instructions."""


def _time(info: tc.DeviceInfo, q: Any, length: int, causal: bool, height: int) -> float:
    """Blocks take pieces in waves. If it is causal, each takes a short one together with a long one."""
    tiles = tc.cdiv(q.shape[2], height)
    pieces = len(q) * q.shape[1] * (tc.cdiv(tiles, 2) if causal else tiles)
    keys = 2 * length - q.shape[2] + 2 * height if causal else length
    return float(tc.cdiv(pieces, info.multiprocessors) * height * keys)


def plan_for(q: Any, length: int, width: int, scoring: Scoring, is_ragged: bool) -> Plan:
    """Narrow heads spend most on the softmax, which three blocks on a multiprocessor overlap best."""
    if q.dtype is tc.f32:
        return Plan(piece_height(q.shape[2], 32), 32)
    is_roomy = width <= (64 if scoring.is_capped else 128)  # `tanh` needs registers of its own.
    usual = Plan(piece_height(q.shape[2], 64 if width <= 64 else 128), 128 if is_roomy else 64)
    is_plain = not (is_ragged or scoring.is_capped or scoring.is_windowed)
    if not (is_plain and q.shape[2] > 64 and (info := tc.device_info(q)).has_wgmma):
        return usual
    if width > 128:
        return Plan(usual.queries, 96 if width <= 192 and not scoring.causal else 64, is_lazy=True)
    times = [_time(info, q, length, scoring.causal, height) for height in (STRIPS_HEIGHT, usual.queries)]
    if width <= 96 and STRIPS_TIME * times[0] < times[1]:
        return Plan(STRIPS_HEIGHT, 128 if width <= 64 else 96, is_lazy=width >= 64)
    return usual._replace(is_lazy=width > 64)
