"""Cross-validation: splits -> learners -> out-of-fold predictions -> tables."""
