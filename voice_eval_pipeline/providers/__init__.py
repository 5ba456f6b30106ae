"""One small protocol per stage, and the providers behind them. Internal."""
