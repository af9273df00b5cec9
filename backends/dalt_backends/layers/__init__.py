"""The parts that several backends share: features, kernels, and scoring texts with a decoder."""
