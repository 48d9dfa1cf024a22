"""A gated recurrent unit, with the whole sequence in one kernel each way."""
