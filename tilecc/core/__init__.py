"""What every other part may import: errors, dtypes, annotations, the language and the manifest."""
