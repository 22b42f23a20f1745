"""A stream's use of a model: interim passes that yield to all other work, and final ones."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ct2serve.batching.context import RequestContext
from ct2serve.batching.job import Job
from ct2serve.hosting.lifecycle import HostedModel
from ct2serve.hosting.session import open_session
from ct2serve.speech.audio.windows import Window
from ct2serve.speech.live.capacity import Capacity
from ct2serve.speech.live.options import LiveOptions
from ct2serve.speech.live.turns import Preview
from ct2serve.speech.model.decoder import Attempt, Plan
from ct2serve.speech.model.jobs import Clip, Decoded, Evidence
from ct2serve.speech.model.model import SpeechModel
from ct2serve.speech.model.prompts import fit_prompt
from ct2serve.speech.output.segments import build_segments
from ct2serve.speech.output.transcript import Segment
from ct2serve.speech.quality import checks, languages, skips
from ct2serve.speech.quality.mending import Mender
from ct2serve.speech.quality.report import Report


class Lease(ExitStack):
    """One version of a model, and a place among its streams."""

    def __init__(
        self,
        hosted: HostedModel,
        capacity: Capacity,
        context: RequestContext,
        cores: int,
        replaces: "Lease | None",
    ) -> None:
        super().__init__()
        # The scheduler runs background jobs only when no other waits, and beside short ones.
        self.background = replace(context, is_background=True)
        self.hosted = hosted
        with ExitStack() as stack:
            self.session = stack.enter_context(
                open_session(hosted, SpeechModel, context, timed=False)
            )
            limit: float = self.session.model.max_streams(hosted.device, cores)
            if replaces and replaces.hosted.name == hosted.name:
                limit = math.inf  # Its place under the version before is about to be free.
            stack.enter_context(capacity.place(hosted.name, limit))
            hosted.admit(self.background)
            stack.callback(hosted.release, self.background)
            self.push(stack.pop_all())


@dataclass(frozen=True)
class InterimPass:
    preview: Preview
    plan: Plan
    job: Job[Clip, Decoded]

    @property
    def attempt(self) -> Attempt | None:
        """None if it was skipped or has failed. The final pass will tell of any fault."""
        future = self.job.future
        is_done = future.done() and self.job.wanted and not future.cancelled()
        return Attempt(self.plan, future.result()) if is_done and not future.exception() else None


class Passes:
    """For one set of options. It raises at once if the model cannot take them."""

    def __init__(self, lease: Lease, options: LiveOptions) -> None:
        self.lease = lease
        self._options = speech = options.speech
        self._vocabulary = lease.session.model.vocabulary
        prompt, self.warnings = fit_prompt(self._vocabulary, speech.keywords, speech.prompt)
        self._mender = Mender(lease.session, speech, prompt)
        self.gives_interims = bool(options.interval_s)

    def begin_interim(self, preview: Preview, on_done: Callable[[], None]) -> InterimPass:
        plan = self._mender.plan(preview.window)
        if not preview.may_be_final:
            plan = replace(plan, evidence=Evidence(opening=plan.evidence.opening))
        plan, job = self._mender.decoder.prepare(plan)
        job.future.add_done_callback(lambda _: on_done())
        self.lease.hosted.submit(self.lease.session.model, self.lease.background, [job])
        return InterimPass(preview, plan, job)

    def text_to_settle(self, attempt: Attempt) -> str | None:
        """None for a pass that the checks would mend, since settled words cannot be mended."""
        window, decoded = attempt.window, attempt.decoded
        if checks.needs_full_window(decoded, window.speech_seconds) or skips.lost_opening(decoded):
            return None
        known = self._mender.trackers[None].language
        heard = languages.clear_language(window, decoded.language_odds)
        if len(self._mender.languages) > 1 and decoded.language != (known or heard):
            return None
        return decoded.text

    def final(self, window: Window, first: Attempt | None) -> tuple[list[Segment], list[str]]:
        """As a recording's window is decoded, checked and mended. `first` saves the first step."""
        mender = self._mender
        mender.report = Report()
        first = first or mender.decoder.now([mender.plan(window)])[0]
        segments = [
            segment
            for one in mender.mend(first)
            for segment in build_segments(one.window, one.decoded, self._vocabulary, self._options)
        ]
        return segments, mender.report.warnings()

    def written_in(self, spoken: str) -> str:
        return "en" if self._options.task == "translate" else spoken
