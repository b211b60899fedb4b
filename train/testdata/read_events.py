"""Print as JSON the scalars that TensorBoard finds in a folder: tag, then step and value."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({t: [[e.step, e.value] for e in events.Scalars(t)] for t in tags}))
