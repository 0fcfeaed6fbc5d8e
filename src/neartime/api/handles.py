"""What can be asked of any submitted job, of functions or of commands."""

from concurrent.futures import wait

from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.report.explain import JobStory


class Handle:
    def __init__(self, session: Session, submission: Submission) -> None:
        self._session = session
        self.submission = submission

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for every task of every stage to end. False if the time ran out."""
        return not wait([self.submission.ended], timeout).not_done

    def done(self) -> bool:
        return self.submission.ended.done()

    def cancel(self) -> None:
        """Stop its running tasks and drop those that wait. Finished ones keep their results."""
        self._session.cancel(self.submission)

    def explain(self) -> JobStory:
        """Why each task waits, or ran where it did. Print it, or call its `as_dict`."""
        if self.done():
            return self.submission.story({})
        return self._session.wait(self._session.explain(self.submission))
