"""Any positions against the baselines: the testbed, the stress tests and the verdict."""
