"""One file for each asset, with a plain function of the same name. `order.py` says what follows what."""
