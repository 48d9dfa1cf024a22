"""The ops as torch knows them: `torch.ops.tritonops`, for tracers, and their rules under autocast."""
