"""What users write: supports, formulas and declarations, held as plain values."""
