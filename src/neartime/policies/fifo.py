"""`fifo`: one central queue that ignores locality and targets."""

from neartime.core.first_fit import FirstFit

Fifo = FirstFit
