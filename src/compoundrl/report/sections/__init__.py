"""The parts of a study's report. Each module's `blocks` answers one question."""
