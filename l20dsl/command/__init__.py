"""The `l20dsl` command: `fit`, `predict` and `explain`."""
