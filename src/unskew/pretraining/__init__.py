"""Contrastive pretraining with learning-speed aware sampling."""
