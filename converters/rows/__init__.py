"""Dataset rows in, canonical turns and conversations out."""
