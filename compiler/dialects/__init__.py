"""The xDSL dialects: `tc` (shared by both tracks), `tile` and `simt`."""
