"""The parts of a study's report. Each module gives the blocks that answer one question."""
