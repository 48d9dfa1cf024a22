"""How each device stores arrays and runs steps. torch and Triton are imported only when one needs them."""
