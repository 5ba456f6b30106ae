"""More than one machine: the shared configuration, the worker, and a whole cluster on loopback. Internal."""
