"""What `frontend` shares with `tritonops` and needs before torch, which `tritonops` imports."""
