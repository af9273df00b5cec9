"""`python -m dalt_eval`, which is how launchers such as torchrun start `dalt`."""

from dalt_eval.cli.main import dalt

dalt()
