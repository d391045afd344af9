"""The elementwise table, which lives in `core` because launches evaluate requirements with it."""

from tilecc.core.elementwise import ANY, BITS, FLOATS, FUNCTIONS, INTEGERS, NUMBERS, Function, Values

__all__ = ["ANY", "BITS", "FLOATS", "FUNCTIONS", "INTEGERS", "NUMBERS", "Function", "Values"]
