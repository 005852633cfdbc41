# @package _global_
target:
  name: digits
train:
  loss: cross_entropy
