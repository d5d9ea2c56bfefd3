"""From source to a binary, by NVRTC or Triton. None of it needs a GPU."""
