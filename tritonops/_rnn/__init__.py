"""Layers of torch's GRU and LSTM, with all the steps of both directions in one kernel each way."""
