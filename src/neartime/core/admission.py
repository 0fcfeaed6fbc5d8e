"""Whether a job's target can be promised."""

from neartime.core.state import Job
from neartime.model.reasons import NO_TARGET, Verdict

_UNJUDGED = Verdict()


class Admission:
    def judge(self, job: Job) -> Verdict:
        return _UNJUDGED if job.terms.targets else NO_TARGET
