from neartime import Policy
from neartime.core.state import WAITING


class Patient(Policy):
    """Wait for a holder of the data, and after `wait` seconds take any slot."""

    def __init__(self, core, wait: float = 1.0):
        super().__init__(core)
        self.wait = wait

    def arrived(self, task):
        self.core.wake_at(task.arrived + self.wait, task)
        self.woken(task)

    def woken(self, task):
        for worker in self.core.cluster.everywhere.idle.copy():
            self.offer(task, worker)

    def freed(self, worker):
        for task in list(self.core.waiting.values()):
            self.offer(task, worker)

    def offer(self, task, worker):
        near = worker in task.homes or not task.homes
        willing = near or self.core.now >= task.arrived + self.wait
        if willing and task.state == WAITING and task.fits(worker):
            self.core.start(task, worker)
