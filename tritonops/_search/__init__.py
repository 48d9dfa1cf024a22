"""CTC prefix beam search, with an n-gram model and boosted phrases."""
