"""Where calls are held, and how kernels are mapped over them."""
