"""A job of several ranks: gloo carries the data, and NCCL's and DDP's rules are enforced on top."""
