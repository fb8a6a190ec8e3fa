"""Convolution, pooling, normalization, matrix products, attention, recurrent layers and quantization."""
