"""What goes wrong only in an FP16 engine."""
