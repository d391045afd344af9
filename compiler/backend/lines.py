"""Source lines as LLVM debug locations, which become `.file` and `.loc` directives in PTX."""

import os
from urllib.parse import quote

from xdsl.ir import Attribute, Operation

from tilecc.compiler.backend.llvm import Code, quoted
from tilecc.compiler.dialects.locations import span_of
from tilecc.core.diagnostics import Span


class LineInfo:
    def __init__(self, code: Code, entry: str, start: Span | None) -> None:
        self._code = code
        self._last: Attribute | None = None
        self._file = start.file if start else "<unknown>"
        file, line = self._file_node(self._file), start.line if start else 0
        unit = code.node(
            f'distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, producer: "tilecc", '
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )
        self.function = code.node(
            f"distinct !DISubprogram(name: {quoted(entry)}, file: {file}, line: {line}, scopeLine: {line}, "
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: {unit})"
        )
        version = code.node('!{i32 2, !"Debug Info Version", i32 3}')
        self.module_lines = [f"!llvm.dbg.cu = !{{{unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        self._move(start or Span(self._file, 0))

    def move_to(self, op: Operation) -> None:
        """An op without a location goes with the one before it."""
        if op.location is not self._last:
            self._last = op.location
            if span := span_of(op):
                self._move(span)

    def _move(self, span: Span) -> None:
        code, scope = self._code, self.function
        if span.file != self._file:
            file = self._file_node(span.file)
            scope = code.node(f"!DILexicalBlockFile(scope: {scope}, file: {file}, discriminator: 0)")
        column = min(span.column + 1, 0xFFFF)
        code.location = (
            f", !dbg {code.node(f'!DILocation(line: {span.line}, column: {column}, scope: {scope})')}"
        )

    def _file_node(self, path: str) -> str:
        # PTX is ASCII, and its strings have no escapes.
        name = quoted(quote(os.fsencode(path), safe="/ <>:+,=@()[]"))
        return self._code.node(f'!DIFile(filename: {name}, directory: "")')
