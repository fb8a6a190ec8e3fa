"""The three fixes that every repair makes, and the folding that other fixes rest on."""
