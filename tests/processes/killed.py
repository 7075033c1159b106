"""Run `unskew` with a checkpoint after every epoch, and have SIGKILL end it at the step that the first word names."""

import itertools
import os
import signal
import sys

from torch.optim.optimizer import register_optimizer_step_post_hook

from unskew.cli.app import main
from unskew.engine import callbacks

fatal, steps = int(sys.argv.pop(1)), itertools.count(1)
callbacks.TIME_SHARE = float("inf")
register_optimizer_step_post_hook(lambda *_: next(steps) == fatal and os.kill(os.getpid(), signal.SIGKILL))
main()
