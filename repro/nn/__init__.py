"""PyTorch layers, normalizers and CPU kernels that learners and bonuses share."""
