# @package _global_
# The quick comparison: the defaults of Evaluation.
{}
