"""The selective scan of state-space models such as Mamba, and its gradients."""
