"""Each scoring rule and model beside real listeners, ESTOI and free transcription."""
