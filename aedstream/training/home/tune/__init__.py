# One an hour. Three hours of audio can show it, and a quiet room gains recall at it.
DEFAULT_FALSE_ALARMS_PER_DAY = 24
