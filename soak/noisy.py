"""A driver that does nothing, as quietly or as loudly as it is asked to."""

import os

from benchgate.sdk import Driver, Run, capability


class Noisy(Driver):
    model_id = device_class = "noisy"
    risk = "R0"
    cancellable = True

    @capability
    def rest(self, run: Run) -> None:
        """Return at once."""
        run.evidence("mock_trace")

    @capability(deadline_s=3600)
    def report(self, run: Run, times: int) -> None:
        """Report progress without a pause."""
        for number in range(times):
            run.progress(number=number)
        run.evidence("mock_trace")

    @capability(deadline_s=3600)
    def shout(self, run: Run, times: int, ending: str = "\n") -> None:
        """Write to both standard streams without a pause."""
        for number in range(times):
            os.write(1 + number % 2, f"{number:099}{ending}".encode())
        run.evidence("mock_trace")

    def stop(self) -> bool:
        return True
