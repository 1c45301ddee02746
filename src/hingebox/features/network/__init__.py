"""Frozen pretrained networks as features. Running one needs the ``deep`` extra."""
