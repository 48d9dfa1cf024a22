"""A huge linear output layer, trained by exact SGD at a cost that does not depend on its size."""
