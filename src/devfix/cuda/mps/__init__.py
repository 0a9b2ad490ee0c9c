"""What an emulated Mac has beyond the placement rules that it shares with CUDA."""
