"""Running turns and recording what happened when. Internal."""
