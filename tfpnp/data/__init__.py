"""From files to problems with a known answer, for training and evaluation."""
