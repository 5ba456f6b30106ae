"""The simulated caller, who decides what to say next. Internal."""
