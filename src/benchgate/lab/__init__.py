"""The running lab: admission, runs and safety. Everything here lives on one event loop."""
