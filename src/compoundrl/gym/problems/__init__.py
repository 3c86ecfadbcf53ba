"""Problems whose optimum can be computed, to test a learner against."""
