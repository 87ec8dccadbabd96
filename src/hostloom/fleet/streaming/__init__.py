"""Following a run as it goes: handles, streams, and the buffer of events behind them."""
