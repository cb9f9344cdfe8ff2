"""What training a policy and training a denoiser share."""
