"""The RNN transducer's loss and its gradient."""
