"""The kernel language's names, with their types and documentation. The frontend gives them meaning."""
