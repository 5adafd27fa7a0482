"""How the rain moves: optical flow, paths along it, and the image operations that they need."""
