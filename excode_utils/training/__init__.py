"""Pre-training and fine-tuning, with checkpoints."""
