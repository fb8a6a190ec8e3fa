"""The operators that rearrange, select or scatter elements, and the limits on shapes, ranks and volumes."""
