"""Python source to source IR.

The translator is an abstract interpreter: it runs the kernel's syntax tree, computing what is constant
and building ops for the rest. Each module imported here registers its share of the syntax or the library.
"""

from tilecc.compiler.frontend import attributes, expressions, intrinsics, loops, statements, subscripts
from tilecc.compiler.frontend.kernel import translate

__all__ = ["attributes", "expressions", "intrinsics", "loops", "statements", "subscripts", "translate"]
