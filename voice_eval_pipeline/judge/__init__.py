"""An LLM's verdict on whether meaning survived. Internal."""
