"""Rules about the model as a whole, and about any operator."""
