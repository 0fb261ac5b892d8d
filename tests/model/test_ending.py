from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from benchgate.model.ending import Circumstances, End, Report, conclude, harmless
from benchgate.model.run import Evidence

reports = st.builds(
    Report,
    end=st.sampled_from([end for end in get_args(End) if end != "not_started"]),
    evidence=st.builds(Evidence, st.sampled_from(["none", "seen"]), st.booleans()),
    released=st.sampled_from([None, True, False]),
)
circumstances = st.builds(
    Circumstances,
    hardware=st.booleans(),
    stop_requested=st.booleans(),
    stopped_for_certain=st.booleans(),
    result_fault=st.sampled_from([None, "wrong"]),
)


@settings(max_examples=500)
@given(reports, circumstances)
def test_no_report_gets_an_ending_that_claims_too_much(report, known):
    ending = conclude(report, known)
    if ending.status == "succeeded":
        assert (report.end, report.evidence.kind, known.result_fault) == ("returned", "seen", None)
    if ending.status == "cancelled":
        assert known.stop_requested
        assert known.stopped_for_certain
    if ending.status == "failed" and known.hardware:
        assert report.end == "failed"
    if ending.released:
        assert ending.status != "unknown"
        assert report.released or not known.hardware
    assert known.hardware or not ending.evidence.physical_completion_verified


@given(reports, circumstances)
def test_a_read_is_never_in_doubt_and_holds_nothing(report, known):
    ending = harmless(conclude(report, known))
    assert ending.status != "unknown"
    assert ending.released
