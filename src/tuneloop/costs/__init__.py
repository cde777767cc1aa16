"""What trainings, tests and scoring cost: the operator's prices, metering, and the monthly limit."""
