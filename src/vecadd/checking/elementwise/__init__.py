"""What can be tried, and said, when a kernel is known to be `(*inputs, out, n)`."""
