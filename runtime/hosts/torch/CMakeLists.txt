# The adapter for torch.
