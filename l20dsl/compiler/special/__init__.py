"""Special functions in compiled code, written so that loops over them vectorise."""
